"""An archive in a folder, which is usually on another disk and so may be unmounted at any moment."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from ripstop.archive.backend import ObjectChanged, ObjectInfo, ObjectVersion
from ripstop.system.disk import Disk

LOCK = "lock"
LOCK_WAIT_S = 20
LOCK_POLL_S = 0.01


class FolderBackend:
    """Keeps each object as a file. Only `add_server` creates a server's folder, so none lands in a bare mount point."""

    def __init__(self, root: Path, disk: Disk) -> None:
        self._root = root
        self._disk = disk

    def stat(self, key: str) -> ObjectInfo:
        with open(self._root / key, "rb") as file:  # NFS renews a file's attributes only when it is opened
            return _info_of(os.fstat(file.fileno()))

    def open(self, key: str) -> tuple[ObjectInfo, Callable[[], bytes]]:
        # Should the file be replaced in between, the version is the older one, on which a write fails.
        version = self.stat(key).version
        file = self._disk.open(self._root / key)
        return ObjectInfo(file.size, version), lambda: file.read(0, file.size)

    def read_ranges(self, key: str, ranges: list[tuple[int, int]]) -> list[bytes]:
        with self._disk.open(self._root / key) as file:
            return [file.read(offset, size) for offset, size in ranges]

    def sizes(self, prefix: str) -> Iterator[dict[str, int]]:
        entries = self._entries(prefix)
        yield {f"{prefix}/{entry.name}": entry.stat().st_size for entry in entries if entry.is_file()}
        for entry in entries:
            if entry.is_dir():
                yield from self.sizes(f"{prefix}/{entry.name}")

    def folders(self, prefix: str) -> list[str]:
        return [entry.name for entry in self._entries(prefix) if entry.is_dir() and entry.name != "lost+found"]

    def add_server(self, server: str) -> None:
        self._disk.add_folder(self._root, parents=False)
        self._disk.add_folder(self._root / server, parents=False)
        self._disk.sync_above(self._root / server)

    def write(self, key: str, content: bytes | Iterator[bytes], replacing: ObjectVersion | None) -> ObjectVersion:
        server, *folders, name = PurePosixPath(key).parts
        folder = self._root / server
        with self._locking(folder):
            if self._version_of(key) != replacing:
                raise ObjectChanged(errno.EEXIST, "someone else has written it meanwhile")
            for child in folders:
                folder /= child
                self._disk.add_folder(folder, parents=False)
            self._disk.replace(folder / name, content)
            return self.stat(key).version

    def sync(self, prefix: str) -> None:
        """A file is synced before it gets its name, so only the folders are left."""
        folder = self._root
        for child in PurePosixPath(prefix).parts:
            folder /= child
            self._disk.sync_folder(folder)

    def remove(self, prefix: str) -> None:
        self._disk.remove(self._root / prefix)

    def _version_of(self, key: str) -> ObjectVersion | None:
        with suppress(FileNotFoundError):
            return self.stat(key).version
        return None

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self._root / prefix))
        except FileNotFoundError:
            if self._root.is_dir():
                return []
            raise OSError(errno.EIO, "there is no such folder") from None

    @contextmanager
    def _locking(self, server_folder: Path) -> Iterator[None]:
        """Keep other processes from writing between the check of a version and its replacement."""
        deadline = time.monotonic() + LOCK_WAIT_S
        with self._disk.open(server_folder / LOCK, os.O_RDWR | os.O_CREAT) as lock:
            while not lock.try_lock():
                if time.monotonic() > deadline:
                    raise OSError(errno.EBUSY, f"another process holds {server_folder / LOCK}")
                time.sleep(LOCK_POLL_S)
            yield


def _info_of(status: os.stat_result) -> ObjectInfo:
    return ObjectInfo(status.st_size, ObjectVersion(f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"))
