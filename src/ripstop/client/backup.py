"""Writes the files of a backup into a folder."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from ripstop.errors import BadInput, RipstopError
from ripstop.protocol.shipment import FilePart, Item, Omission
from ripstop.system.disk import Disk
from ripstop.system.folder import UNFINISHED

FILE_NAME = re.compile(r"(?:\w[\w.-]*/){0,2}\w[\w.-]*")


def write_backup(items: Iterable[Item], folder: Path) -> list[Omission]:
    """Write the files, and return what the backup lacks.

    Until all is synced, the folder holds a marker that keeps it from opening as a store.
    """
    disk = Disk()
    omissions = []
    folders = {folder}
    disk.add_folder(folder)
    disk.sync_above(folder)
    if disk.names(folder):
        raise BadInput(f"{folder} is not empty; a backup needs a new or empty folder")
    disk.replace(folder / UNFINISHED, b"")
    disk.add_folder(folder / "journal")
    for name, parts in groupby(items, lambda item: item.name if isinstance(item, FilePart) else None):
        if name is None:
            omissions += [part for part in parts if isinstance(part, Omission)]
            continue
        if not FILE_NAME.fullmatch(name):
            raise RipstopError(f"the server sent a file called {name!r}, which no store has")
        disk.add_folder((folder / name).parent)
        folders |= {folder / parent for parent in Path(name).parents}
        with disk.create(folder / name) as file:
            for part in parts:
                assert isinstance(part, FilePart)
                file.append(part.content)
            file.sync()
    for written in folders:
        disk.sync_folder(written)
    disk.remove(folder / UNFINISHED)
    disk.sync_folder(folder)
    return omissions
