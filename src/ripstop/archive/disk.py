"""A Disk on which a Segment's file that is not here is read from the archive."""

import hashlib
import os
import threading
from contextlib import suppress
from pathlib import Path

from ripstop.archive.bucket import Bucket
from ripstop.system.disk import Disk, File


class KeptFiles:
    """A folder of copies, within a size. Processes may share it, and anyone may delete it."""

    def __init__(self, folder: Path, size_max: int) -> None:
        self._folder, self._size_max, self._disk = folder, size_max, Disk()
        self._room, self._lock = 0, threading.Lock()  # what may be added before the folder is measured again

    def open(self, name: str) -> File | None:
        try:
            os.utime(path := self._path(name))
            return self._disk.open(path)
        except OSError:
            return None

    def keep(self, name: str, content: bytes) -> None:
        with self._lock, suppress(OSError):
            self._disk.add_folder(self._folder)
            if len(content) > self._room:
                self._make_room(len(content))
            if len(content) <= self._room:
                self._room -= len(content)
                self._disk.write(draft := self._path(f"{name} {os.getpid()}"), content)
                self._disk.rename(draft, self._path(name))

    def forget(self, name: str) -> None:
        self._disk.remove(self._path(name))

    def _make_room(self, size: int) -> None:
        files = sorted(((path.stat(), path) for path in self._folder.iterdir()), key=lambda it: -it[0].st_mtime_ns)
        self._room = self._size_max - sum(status.st_size for status, _ in files)
        while files and self._room < size + self._size_max // 8:
            status, path = files.pop()
            self._disk.remove(path)
            self._room += status.st_size

    def _path(self, name: str) -> Path:
        return self._folder / hashlib.sha256(name.encode()).hexdigest()[:32]


class HeldFile(File):
    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.size, self._descriptor, self._content = path, len(content), -1, content

    def read(self, offset: int, size: int) -> bytes:
        return self._content[offset : offset + size]


class RemoteFile(File):
    is_remote = True

    def __init__(self, path: Path, bucket: Bucket, key: str) -> None:
        self.path, self._descriptor, self._bucket, self._key = path, -1, bucket, key
        self.size, self._fetched = bucket.size(key), threading.local()

    def expect(self, ranges: list[tuple[int, int]]) -> None:
        whole = [(offset, size) for offset, size in ranges if 0 < size <= self.size - offset]
        self._fetched.ranges = (
            dict(zip(whole, self._bucket.read_ranges(self._key, whole), strict=True)) if whole else {}
        )

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        fetched: bytes | None = getattr(self._fetched, "ranges", {}).pop((offset, size), None)
        return fetched or (self._bucket.read_ranges(self._key, [(offset, size)])[0] if size > 0 else b"")


class ArchiveDisk(Disk):
    """`folder` stands for the server's part of the bucket. Tables are read by range; other files whole, and kept."""

    def __init__(self, folder: Path, bucket: Bucket, server: str, kept: KeptFiles) -> None:
        self.folder, self.bucket, self._server, self._kept = folder, bucket, server, kept

    def key_of(self, path: Path) -> str:
        return f"{self._server}/{path.relative_to(self.folder).as_posix()}"

    def open(self, path: Path, flags: int = os.O_RDONLY) -> File:
        if flags != os.O_RDONLY or path.parent.parent != self.folder / "segments":
            return super().open(path, flags)
        with suppress(FileNotFoundError, NotADirectoryError):
            return super().open(path)
        key = self.key_of(path)
        if path.suffix == ".parquet":
            return RemoteFile(path, self.bucket, key)
        if not (file := self._kept.open(name := f"{self.bucket.url}/{key}")):
            self._kept.keep(name, content := self.bucket.read(key))
            file = self._kept.open(name) or HeldFile(path, content)
        return file

    def names(self, folder: Path) -> list[str]:
        if folder.is_dir():
            return super().names(folder)
        if not (keys := self.bucket.sizes(self.key_of(folder))):
            raise FileNotFoundError(0, "", self.key_of(folder))
        return sorted(key.rpartition("/")[2] for key in keys)

    def forget(self, path: Path) -> None:
        self._kept.forget(f"{self.bucket.url}/{self.key_of(path)}")
