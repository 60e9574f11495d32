"""Ties a data folder to its archive: when it first has one, at each start, and on a restore."""

import re
import secrets
import socket
import time
from pathlib import Path

from msgspec.structs import replace

from ripstop.archive.bucket import Bucket, archive_url
from ripstop.archive.disk import ArchiveDisk, KeptFiles
from ripstop.archive.record import Membership, read_record, write_record
from ripstop.catalog.catalog import CHECKPOINT
from ripstop.catalog.checkpoint import Checkpoint
from ripstop.errors import BadInput, NotFound
from ripstop.segment.manifest import dump, load
from ripstop.store.settings import Settings
from ripstop.system.disk import Disk
from ripstop.system.folder import LOCK, MEMBERSHIP, FolderLock

KEPT = "archive-cache"


def join(disk: Disk, folder: Path, settings: Settings) -> tuple[Membership, ArchiveDisk]:
    """A folder that has had an archive keeps it, since that may hold its only copy of a Segment."""
    url = settings.archive and archive_url(settings.archive)
    try:
        me = load(disk.read(folder / MEMBERSHIP), Membership, MEMBERSHIP)
    except FileNotFoundError:
        host = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().partition(".")[0])
        me = Membership(str(url), f"{host}-{secrets.token_hex(4)}", time.time_ns(), secrets.token_hex(8))
        disk.replace(folder / MEMBERSHIP, dump(me))
    if url and url != me.url:
        if not read_record(Bucket(url), me.server) and _has_left(folder):
            raise BadInput(f"some Segments are only in {me.url}; copy {me.server}/ from there to {url} first")
        disk.replace(folder / MEMBERSHIP, dump(me := replace(me, url=url)))
    return me, ArchiveDisk(folder, Bucket(me.url), me.server, KeptFiles(folder / KEPT, settings.archive_cache_bytes))


def _has_left(folder: Path) -> bool:
    segments = load((folder / CHECKPOINT).read_bytes(), Checkpoint, CHECKPOINT).segments
    return not all((folder / "segments" / summary.name).is_dir() for summary in segments)


def archived_checkpoint(me: Membership, disk: ArchiveDisk) -> Checkpoint | None:
    record = read_record(disk.bucket, me.server)
    return replace(record.checkpoint, secret=secrets.token_bytes()) if record else None


def restore(url: str, server: str | None, folder: Path) -> Membership:
    """Make an empty folder that server's successor. Segments stay in the archive, where queries read them."""
    bucket, disk = Bucket(archive_url(url)), Disk()
    servers = bucket.folders()
    server = server or (servers[0] if len(servers) == 1 else "")
    if not (record := server in servers and read_record(bucket, server)):
        raise NotFound(f"name one of the archive's servers with --name; it has {', '.join(servers) or 'none'}")
    lock = FolderLock(disk, folder)
    try:
        if set(disk.names(folder)) - {LOCK, "lost+found"}:
            raise BadInput(f"{folder} is not empty; a restore needs a new or empty folder")
        me = Membership(bucket.url, server, record.joined, secrets.token_hex(8))
        write_record(bucket, server, replace(record, owner=me.owner))
        disk.replace(folder / MEMBERSHIP, dump(me))  # the store takes its checkpoint from there when it opens
    finally:
        lock.close()
    return me
