"""The one layer through which the store touches files, so that a test can put a faulty disk in its place."""

import fcntl
import math
import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from ripstop import kernels

PART_BYTES = 2**20
WRITE_PARTS_MAX = os.sysconf("SC_IOV_MAX")


if sys.platform == "darwin":

    def sync_data(descriptor: int) -> None:
        """On macOS, `fsync` leaves the bytes in the drive's cache, which a power cut empties."""
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)

    sync_names = sync_data
else:
    sync_data = os.fdatasync
    sync_names = os.fsync


class File:
    """An open file. It is closed when the last reference goes, so a reader can outlive the file's name."""

    is_remote = False

    def __init__(self, descriptor: int, path: Path) -> None:
        self._descriptor = descriptor
        self.path = path
        self.size = os.fstat(descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        """Return fewer bytes only at the end of the file."""
        return os.pread(self._descriptor, size, offset)

    def expect(self, ranges: list[tuple[int, int]]) -> None:
        """Say which offsets and sizes this thread will read next. A remote file fetches them together."""

    def read_into(self, offset: int, buffer: memoryview) -> memoryview:
        return buffer[: os.preadv(self._descriptor, [buffer], offset)]

    def gather(self, extents: Any, buffer: memoryview | None = None) -> kernels.Records:
        return kernels.gather(self._descriptor, extents, buffer)

    def append(self, *parts: Any) -> int:
        """Return the offset at which the parts, all sequences of bytes, begin."""
        start = self.size
        self.write(start, *parts)
        return start

    def write(self, offset: int, *parts: Any) -> None:
        waiting = list(parts)
        end = offset + sum(map(len, parts))
        while waiting:
            written = self.write_some(waiting[:WRITE_PARTS_MAX], offset)
            offset += written
            self.size = max(self.size, offset)
            if offset == end:
                return
            whole = 0
            while whole < len(waiting) and written >= len(waiting[whole]):
                written -= len(waiting[whole])
                whole += 1
            del waiting[:whole]
            if written:
                waiting[0] = memoryview(waiting[0])[written:]

    def write_some(self, parts: list[Any], offset: int) -> int:
        return os.pwritev(self._descriptor, parts, offset)

    def sync(self) -> None:
        sync_data(self._descriptor)

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        self.size = size

    def try_lock(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Disk:
    """What it creates is for its owner alone. A new name is durable only once its folder is synced."""

    def open(self, path: Path, flags: int = os.O_RDONLY) -> File:
        return File(os.open(path, flags, 0o600), path)

    def create(self, path: Path) -> File:
        return self.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)

    def scratch(self, folder: Path) -> File:
        """Return a file without a name, so that a crash leaves nothing of it."""
        with tempfile.TemporaryFile(dir=folder) as file:
            return File(os.dup(file.fileno()), folder)

    def names(self, folder: Path) -> list[str]:
        return sorted(os.listdir(folder))

    def add_folder(self, path: Path, parents: bool = True) -> None:
        path.mkdir(0o700, parents=parents, exist_ok=True)

    def sync_above(self, path: Path) -> None:
        """Make the whole way to it durable, as far as we could have made that."""
        for parent in path.resolve().parents:
            if os.access(parent, os.R_OK | os.W_OK):
                self.sync_folder(parent)

    def sync_folder(self, path: Path) -> None:
        with self.open(path) as folder:
            sync_names(folder._descriptor)

    def rename(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def link(self, source: Path, target: Path) -> None:
        os.link(source, target)

    def remove(self, path: Path) -> None:
        """Remove a file or a whole folder, if it is there."""
        with suppress(FileNotFoundError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def free_bytes(self, path: Path) -> int:
        return shutil.disk_usage(path).free

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            return file.read(0, file.size)

    def read_parts(self, path: Path) -> Iterator[bytes]:
        with self.open(path) as file:
            yield from (file.read(offset, PART_BYTES) for offset in range(0, file.size, PART_BYTES))

    def forget(self, path: Path) -> None:
        """Drop any copy that is kept of a remote file."""

    def write(self, path: Path, content: Any) -> None:
        """Create a file, from bytes or an iterator of them, and sync it."""
        with self.create(path) as file:
            for part in content if isinstance(content, Iterator) else [content]:
                file.append(part)
            file.sync()

    def replace(self, path: Path, content: bytes | Iterator[bytes]) -> None:
        """Write a file so that after a crash it has its old content or its new, never a mixture."""
        draft = path.with_name(path.name + ".new")
        self.remove(draft)
        self.write(draft, content)
        self.rename(draft, path)
        self.sync_folder(path.parent)


def descriptor_limit() -> float:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if limit == resource.RLIM_INFINITY else limit


def allow_all_descriptors() -> None:
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
