"""What each server says, in the archive, of its own part. That holds nothing until this lists it."""

from msgspec import Struct

from ripstop.archive.bucket import Bucket
from ripstop.catalog.checkpoint import Checkpoint
from ripstop.segment.manifest import load

RECORD = "record.json"


class Record(Struct, frozen=True):
    joined: int
    owner: str
    written: int  # a time, later than that of any record before it
    checkpoint: Checkpoint


def record_key(server: str) -> str:
    return f"{server}/{RECORD}"


def read_record(bucket: Bucket, server: str) -> Record | None:
    key = record_key(server)
    try:
        return load(bucket.read(key), Record, key)
    except FileNotFoundError:
        return None
