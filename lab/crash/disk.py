"""A Disk that notes every change in an image, and fails when told to. Its real files are what programs would see."""

import errno
import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ripstop.system.disk
from lab.crash.image import Folder, Inode
from ripstop.system.disk import Disk, File

PLENTY_BYTES = 2**40
# The calls that each kind of fault strikes. A full disk that stays full is a capacity, which deleting files relieves.
FAULTS = {
    "ENOSPC": ("create", "write"),
    "EIO": ("create", "write", "truncate", "sync", "rename", "remove", "read"),
    "short write": ("write",),
    "failed sync": ("sync",),
}


@dataclass
class Fault:
    kind: str
    after: int  # this many of the calls that it strikes
    lasting: bool


def call_site() -> str:
    """Name the line of the store that is calling its disk, and the way through Disk's own methods."""
    frame, names = sys._getframe(), []
    while (path := frame.f_code.co_filename) in (__file__, ripstop.system.disk.__file__) or "ripstop" not in Path(
        path
    ).parts:
        names += [frame.f_code.co_name] * (path == ripstop.system.disk.__file__)
        frame = frame.f_back
    return " ".join([f"{Path(path).name}:{frame.f_lineno}", *reversed(names)])


class SimulatedFile(File):
    disk: "SimulatedDisk"
    node: Any

    def read(self, offset: int, size: int) -> bytes:
        self.disk.begin("read")
        return super().read(offset, size)

    def read_into(self, offset: int, buffer: memoryview) -> memoryview:
        self.disk.begin("read")
        return super().read_into(offset, buffer)

    def gather(self, extents: Any, buffer: memoryview | None = None) -> Any:
        self.disk.begin("read")
        return super().gather(extents, buffer)

    def write_some(self, parts: list[Any], offset: int) -> int:
        data, disk = b"".join(parts), self.disk
        if disk.begin("write"):
            data = data[: disk.rng.randint(1, len(data) or 1)]
        if data and not (data := data[: max(0, self.size - offset) + disk.free_bytes(self.path)]):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.node.change((offset, data))
        return super().write_some([data], offset)

    def truncate(self, size: int) -> None:
        self.disk.begin("truncate")
        self.node.change((size, None))
        super().truncate(size)

    def sync(self) -> None:
        self.disk.sync(self.node)


class SimulatedDisk(Disk):
    def __init__(self, root: Path, image: Folder, rng: random.Random, skipped_sync: str | None = None) -> None:
        self.root, self.image, self.rng, self._skipped_sync = root, image, rng, skipped_sync
        self.before_change: Callable[[str], None] = lambda call: None
        self.fault: Fault | None = None
        self.faults_struck, self.syncs = 0, set[str]()
        self._exposed: list[tuple[Inode | Folder, object]] = []
        self._capacity = PLENTY_BYTES
        image.write_to(root)

    @property
    def is_exposed(self) -> bool:
        """Is anything that the skipped sync should have written still unwritten?"""
        return any(node.pending is pending for node, pending in self._exposed)

    def heal(self) -> None:
        self.fault, self._capacity = None, PLENTY_BYTES

    def fill(self) -> None:
        self._capacity = self._used_bytes()

    def begin(self, call: str) -> bool:
        """Raise if the call fails, and return whether it is cut short."""
        if call != "read":
            self.before_change(call)
        if not (fault := self.fault) or call not in FAULTS[fault.kind]:
            return False
        fault.after -= 1
        if fault.after >= 0:
            return False
        self.faults_struck += 1
        self.fault = fault if fault.lasting and fault.kind != "ENOSPC" else None
        if fault.kind == "ENOSPC" and fault.lasting:
            self.fill()
        elif fault.kind != "short write":
            number = errno.ENOSPC if fault.kind == "ENOSPC" else errno.EIO
            raise OSError(number, os.strerror(number))
        return fault.kind == "short write"

    def sync(self, node: Inode | Folder) -> None:
        """As on Linux, what a failed sync did not write is marked clean, so a second one succeeds without it."""
        self.syncs.add(site := call_site())
        if site == self._skipped_sync:
            self._exposed += [(node, node.pending)] * bool(node.pending)
        else:
            try:
                self.begin("sync")
            except OSError:
                if isinstance(node, Inode):
                    node.flush(self.rng, 0.5)
                raise
            node.flush(self.rng, 1)

    def open(self, path: Path, flags: int = os.O_RDONLY) -> File:
        if creates := flags & os.O_CREAT and not path.exists():
            self.begin("create")
        file = SimulatedFile(os.open(path, flags, 0o600), path)
        if creates:
            self._node(path.parent).change({path.name: Inode()})
        file.disk, file.node = self, self._node(path)
        return file

    def scratch(self, folder: Path) -> File:
        self.begin("create")
        plain = super().scratch(folder)
        file = SimulatedFile(os.dup(plain._descriptor), folder)
        file.disk, file.node = self, Inode()
        return file

    def add_folder(self, path: Path, parents: bool = True) -> None:
        if not path.exists():
            self.begin("create")
            super().add_folder(path, parents)
            self._node(path.parent).change({path.name: Folder()})

    def sync_folder(self, path: Path) -> None:
        if path.is_relative_to(self.root):
            self.sync(self._node(path))

    def rename(self, source: Path, target: Path) -> None:
        self.begin("rename")
        super().rename(source, target)
        self._node(source.parent).change({source.name: None, target.name: self._node(source)})

    def link(self, source: Path, target: Path) -> None:
        self.begin("create")
        super().link(source, target)
        self._node(target.parent).change({target.name: self._node(source)})

    def remove(self, path: Path) -> None:
        if path.exists():
            for name in self.names(path) if path.is_dir() else ():
                self.remove(path / name)
            self.begin("remove")
            super().remove(path)
            self._node(path.parent).change({path.name: None})

    def free_bytes(self, path: Path) -> int:
        return PLENTY_BYTES if self._capacity == PLENTY_BYTES else max(0, self._capacity - self._used_bytes())

    def _used_bytes(self) -> int:
        return sum(len(file.seen) for file in self.image.files())

    def _node(self, path: Path) -> Any:
        node: Any = self.image
        for name in path.relative_to(self.root).parts:
            node = node.seen[name]
        return node
