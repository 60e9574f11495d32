"""An open log file, which keeps its identity whatever becomes of its name."""

import errno
import fcntl
import os
import stat
import sys
from contextlib import suppress

from ripstop.collect.content import MAGIC_BYTES, Content, is_compressed

FS_IOC_GETVERSION = 0x80087601

Inode = tuple[int, int]  # with its device, which tells it from others only until the machine restarts


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


class LogFile:
    """Offsets are in its inflated content."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
        self.status = os.fstat(self._file.fileno())
        if not stat.S_ISREG(self.status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        self.inode, self.compressed, self.damage = inode_of(self.status), False, ""
        self._content: Content | None = None
        generation = bytes(8)
        if sys.platform == "linux":
            with suppress(OSError):  # where it is known, it tells a new file from the deleted one whose inode it got
                generation = fcntl.ioctl(self._file, FS_IOC_GETVERSION, generation)
        self.identity = self.status.st_ino, int.from_bytes(generation, "little")
        self._look_inside()

    def refresh(self) -> bool:
        """Return whether it has changed."""
        before, self.status = self.status, os.fstat(self._file.fileno())
        if changed := (before.st_size, before.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns):
            self._look_inside()
        return changed

    def read(self, offset: int, size: int) -> bytes:
        if not self.compressed:
            return os.pread(self._file.fileno(), size, offset)
        if not self._content:
            self._file.seek(0)
            self._content = Content(open(self._file.fileno(), "rb", closefd=False))  # noqa: SIM115
        stretch, self.damage = self._content.read(offset, size), self._content.damage
        return stretch

    def length(self) -> int:
        if not self.compressed:
            return self.status.st_size
        offset = 0
        while stretch := self.read(offset, 2**20):
            offset += len(stretch)
        return offset

    def rest(self) -> None:
        """Free what inflating it takes."""
        self._content = None

    def _look_inside(self) -> None:
        self.compressed, self._content = is_compressed(os.pread(self._file.fileno(), MAGIC_BYTES, 0)), None

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
