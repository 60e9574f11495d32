"""What each server says, in the archive, of its own part. That holds nothing until this lists it."""

from msgspec import Struct

from ripstop.archive.bucket import Bucket
from ripstop.catalog.checkpoint import Checkpoint
from ripstop.segment.manifest import dump, load

RECORD = "record.json"


class Membership(Struct, frozen=True):
    """A data folder's place in an archive."""

    url: str
    server: str
    joined: int  # a time, which orders the servers
    owner: str  # it changes on a restore, so that the earlier server writes no more


class Record(Struct, frozen=True):
    joined: int
    owner: str
    written: int
    checkpoint: Checkpoint


def read_record(bucket: Bucket, server: str) -> Record | None:
    try:
        return load(bucket.read(key := f"{server}/{RECORD}"), Record, key)
    except FileNotFoundError:
        return None


def write_record(bucket: Bucket, server: str, record: Record) -> None:
    bucket.write(f"{server}/{RECORD}", dump(record))
