"""Questions as callers write them, and the one value into which every front end turns them."""

import base64
import hmac
import time
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import TIME_END, parse_time
from ripstop.errors import BadInput
from ripstop.limits import GROUP_FIELDS_MAX, PAGE_ROWS_MAX
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import Key
from ripstop.query.syntax import Filter, parse_filter

SEAL_BYTES = 16
FREE_BETWEEN_PAGES = {"page", "start", "end", "limit", "budget", "explain", "highlight"}


class Budget(Struct, forbid_unknown_fields=True, frozen=True):
    rows: Annotated[int, Meta(ge=1)] | None = None
    bytes: Annotated[int, Meta(ge=1)] | None = None
    ms: Annotated[float, Meta(gt=0)] | None = None


class WindowedRequest(Struct, forbid_unknown_fields=True, kw_only=True):
    start: int | str | None = field(default=None, name="from")
    end: int | str | None = field(default=None, name="to")


class Request(WindowedRequest, kw_only=True):
    signal: Literal["logs", "metrics", "spans"] = "logs"
    filter: str | None = None
    ignore_case: bool = False
    page: str | None = None


class PagedRequest(Request, kw_only=True):
    budget: Budget | None = None
    explain: bool = False


class RowsRequest(PagedRequest, kw_only=True):
    order: Literal["newest", "oldest"] = "newest"
    limit: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] = 100
    highlight: bool = False


class AggregateRequest(PagedRequest, kw_only=True):
    by: Annotated[list[str], Meta(max_length=GROUP_FIELDS_MAX)] = []
    step: str | None = None
    measure: str | None = None


class Window(NamedTuple):
    """The rows from `low` up to, but without, `high`, in Batches after `since` and no later than `snapshot`."""

    low: Key
    high: Key
    snapshot: int
    floor: int  # the lowest Batch that was retained when the query began
    began: int  # the time from which its first page was asked
    since: int = 0

    def meets(self, first: Key, last: Key) -> bool:
        return first < self.high and last >= self.low and self.low < self.high


def whole_window(snapshot: Snapshot, start: int = 0, end: int = TIME_END) -> Window:
    return Window((start, 0, 0), (end, 0, 0), snapshot.last_batch, snapshot.floor, start)


@dataclass(frozen=True, slots=True)
class Selection:
    signal: Signal
    filter: Filter
    window: Window
    first_page: bool = True


def select(request: Request, snapshot: Snapshot) -> Selection:
    filter = parse_filter(request.filter or "", request.ignore_case)
    if request.page is not None:
        return Selection(Signal[request.signal], filter, _open_page(request, request.page, snapshot), first_page=False)
    return Selection(Signal[request.signal], filter, whole_window(snapshot, *parse_window(request.start, request.end)))


def parse_window(start: int | str | None, end: int | str | None) -> tuple[int, int]:
    now = time.time_ns()
    low, high = 0 if start is None else parse_time(start, now), TIME_END if end is None else parse_time(end, now)
    if low > high and start is not None and end is not None:
        raise BadInput(f"the window ends ({end}) before it starts ({start})")
    return min(max(0, low), TIME_END), min(max(0, high), TIME_END)


def page_token(request: Request, rest: Window, snapshot: Snapshot) -> str:
    """`rest` is the part of the window that later pages cover."""
    content = msgspec.msgpack.encode(rest)
    return base64.urlsafe_b64encode(_seal(request, content, snapshot) + content).decode()


def _open_page(request: Request, page: str, snapshot: Snapshot) -> Window:
    try:
        token = base64.urlsafe_b64decode(page)
    except ValueError:
        token = b""
    if not hmac.compare_digest(token[:SEAL_BYTES], _seal(request, token[SEAL_BYTES:], snapshot)):
        raise BadInput("`page` is not a token that this store gave for this request; send the same request with it")
    return msgspec.msgpack.decode(token[SEAL_BYTES:], type=Window)


def _seal(request: Request, content: bytes, snapshot: Snapshot) -> bytes:
    """The token holds the window, and the size of a page may change; all else must stay."""
    fixed = {name: value for name, value in msgspec.structs.asdict(request).items() if name not in FREE_BETWEEN_PAGES}
    return hmac.digest(snapshot.secret, msgspec.msgpack.encode([fixed, content]), "sha256")[:SEAL_BYTES]
