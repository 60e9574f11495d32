"""Ties a data folder to its archive: when it first has one, at each start, and on a restore."""

import re
import secrets
import socket
import time
from pathlib import Path

from msgspec.structs import replace

from ripstop.archive.bucket import Bucket, archive_url
from ripstop.archive.disk import ArchiveDisk, KeptFiles
from ripstop.archive.ownership import NEVER, Membership, Ownership, take_over, write_membership
from ripstop.archive.record import read_record
from ripstop.catalog.edit_log import EditLog
from ripstop.common.documents import load
from ripstop.errors import BadInput, NotFound
from ripstop.segment.manifest import segment_name
from ripstop.store.settings import Settings
from ripstop.system.disk import Disk
from ripstop.system.folder import LOCK, MEMBERSHIP, FolderLock

KEPT = "archive-cache"


def join(disk: Disk, folder: Path, settings: Settings) -> tuple[Ownership, ArchiveDisk]:
    """Open the folder's archive. One that has had an archive keeps it, since that may hold a Segment's only copy."""
    url = settings.archive and archive_url(settings.archive)
    try:
        me = load(disk.read(folder / MEMBERSHIP), Membership, MEMBERSHIP)
    except FileNotFoundError:
        host = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().partition(".")[0])
        me = Membership(str(url), f"{host}-{secrets.token_hex(4)}", time.time_ns(), secrets.token_hex(8), NEVER)
        write_membership(disk, folder, me)
    if url and url != me.url:
        record = read_record(Bucket(url, disk), me.server)
        if not record and _has_left(disk, folder):
            raise BadInput(f"some Segments are only in {me.url}; copy {me.server}/ from there to {url} first")
        me = replace(me, url=url, recorded=record.written if record else NEVER)
        write_membership(disk, folder, me)
    bucket = Bucket(me.url, disk)
    kept = KeptFiles(folder / KEPT, settings.archive_cache_bytes)
    return Ownership(bucket, me, disk, folder), ArchiveDisk(folder, bucket, me.server, kept)


def _has_left(disk: Disk, folder: Path) -> bool:
    """Say whether any Segment may be only in the archive."""
    version = EditLog(disk, folder).load().version
    return version is None or not all((folder / segment_name(entry.id)).is_dir() for entry in version.segments)


def restore(url: str, server: str | None, folder: Path, disk: Disk | None = None) -> Membership:
    """Make an empty folder that server's successor. Segments stay in the archive, where queries read them."""
    disk = disk or Disk()
    bucket = Bucket(archive_url(url), disk)
    servers = bucket.folders()
    if not server and len(servers) == 1:
        [server] = servers
    if not server or server not in servers or not read_record(bucket, server):
        raise NotFound(f"name one of the archive's servers with --name; it has {', '.join(servers) or 'none'}")
    lock = FolderLock(disk, folder)
    try:
        if set(disk.names(folder)) - {LOCK, "lost+found"}:
            raise BadInput(f"{folder} is not empty; a restore needs a new or empty folder")
        me = take_over(bucket, server)
        write_membership(disk, folder, me)  # the store takes its catalog from there when it opens
    finally:
        lock.close()
    return me
