"""An open log file, which keeps its identity whatever becomes of its name."""

import errno
import fcntl
import os
import stat
import sys
from contextlib import suppress
from typing import NamedTuple

from ripstop.collect.content import MAGIC_BYTES, Content, is_compressed
from ripstop.limits import MiB

FS_IOC_GETVERSION = 0x80087601


class Inode(NamedTuple):
    """Tells a file from all others, until it is deleted or the machine restarts."""

    device: int
    number: int


class Identity(NamedTuple):
    """Tells a file from the others of its filesystem, across restarts."""

    inode: int
    generation: int  # where it is known, it tells a new file from the deleted one whose inode it got


class FileVersion(NamedTuple):
    """A file's size and time, which differ once it has been written to."""

    size: int
    modified_ns: int


def inode_of(status: os.stat_result) -> Inode:
    return Inode(status.st_dev, status.st_ino)


def version_of(status: os.stat_result) -> FileVersion:
    return FileVersion(status.st_size, status.st_mtime_ns)


class LogFile:
    """A regular file that is read by offsets in its inflated content. It is closed when the last reference goes."""

    _descriptor = -1

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe in its place must not hang the agent
        self.status = os.fstat(self._descriptor)
        if not stat.S_ISREG(self.status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        self.inode = inode_of(self.status)
        self.identity = Identity(self.status.st_ino, self._generation())
        self.damage = ""  # why a compressed file ended early
        self._content: Content | None = None
        self._look_inside()

    def current_version(self) -> FileVersion:
        """Return it as it is now, whereas `status` is as of the last `refresh`."""
        try:
            return version_of(os.fstat(self._descriptor))
        except OSError:  # NFS forgets a file that was deleted elsewhere. The next read reports that.
            return version_of(self.status)

    def refresh(self) -> bool:
        """Renew `status`, and return whether the file has changed."""
        before = version_of(self.status)
        self.status = os.fstat(self._descriptor)
        changed = version_of(self.status) != before
        if changed:
            self._look_inside()
        return changed

    def read(self, offset: int, size: int) -> bytes:
        if not self.compressed:
            return os.pread(self._descriptor, size, offset)
        if not self._content:
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            self._content = Content(open(self._descriptor, "rb", closefd=False))  # noqa: SIM115
        content = self._content.read(offset, size)
        self.damage = self._content.damage
        return content

    def length(self) -> int:
        """Return the size of its inflated content."""
        if not self.compressed:
            return self.status.st_size
        offset = 0
        while content := self.read(offset, MiB):
            offset += len(content)
        return offset

    def free_buffers(self) -> None:
        """Free what inflating it takes."""
        self._content = None

    def _generation(self) -> int:
        if sys.platform == "linux":
            with suppress(OSError):
                return int.from_bytes(fcntl.ioctl(self._descriptor, FS_IOC_GETVERSION, bytes(8)), "little")
        return 0

    def _look_inside(self) -> None:
        self.compressed = is_compressed(os.pread(self._descriptor, MAGIC_BYTES, 0))
        self._content = None

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
