"""The shape of every answer: rows, and the evidence for them."""

from msgspec import Raw, Struct, field


class Unreadable(Struct, frozen=True):
    """A source that could hold rows of the answer and could not be read. Its times are null if nobody knows them."""

    source: str
    reason: str
    start: str | None = field(default=None, name="from")
    end: str | None = field(default=None, name="to")


class Stretch(Struct, frozen=True):
    """A gap."""

    node: str | None
    reason: str
    start: str | None = field(name="from")
    end: str | None = field(name="to")


class Freshness(Struct, frozen=True):
    node: str
    newest: str
    received: str
    skew_ms: int
    tracked: bool = False


class Evidence(Struct):
    complete: bool
    unavailable: list[Unreadable]
    boundary: str | None
    gaps: list[Stretch]
    gap_count: int
    snapshot: int
    retained: dict[str, str | None]
    freshness: list[Freshness]
    node_count: int


class Stats(Struct):
    sources_read: int = 0
    sources_skipped: int = 0
    rows_examined: int = 0
    bytes_read: int = 0
    elapsed_ms: float = 0


class Answer(Struct):
    rows: list[Raw]
    next_page: str | None
    evidence: Evidence
    warnings: list[str]
    stats: Stats
