"""What the parent and the child say to each other, as MessagePack. Rows go as Arrow record batches."""

from msgspec import Struct


class Job(Struct):
    query: str
    memory: int
    seconds: float


class Fetch(Struct, tag=True):
    table: str
    columns: list[str]
    start: int
    end: int
    place: int = 0


class Outcome(Struct, tag=True):
    rows: list[bytes] = []
    error: str = ""


Message = Fetch | Outcome
