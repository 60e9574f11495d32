"""Questions that start from one thing: a trace, a row, or the last Batch that a reader has seen."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import SECOND
from ripstop.errors import BadInput, NotFound
from ripstop.limits import PAGE_ROWS_MAX
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer
from ripstop.query.aggregate import Totals
from ripstop.query.evidence import combined
from ripstop.query.highlight import highlights
from ripstop.query.request import Selection, Window, WindowedRequest, parse_window, whole_window
from ripstop.query.rows import find_page
from ripstop.query.search import Search
from ripstop.query.syntax import EVERYTHING, All, Filter, Not, Term, parse_filter

STREAM_ATTRIBUTES = "log.file.path", "log.iostream"
JUST_BEFORE_NS, NEARBY_ROWS = 60 * SECOND, 20


class TraceRequest(WindowedRequest, kw_only=True):
    id: str


class ContextRequest(Struct, forbid_unknown_fields=True):
    id: str
    before: Annotated[int, Meta(ge=0, le=1000)] = 10
    after: Annotated[int, Meta(ge=0, le=1000)] = 10


class TailRequest(Struct, forbid_unknown_fields=True):
    signal: Literal["logs", "metrics", "spans"] = "logs"
    filter: str = ""
    ignore_case: bool = False
    after: Annotated[int, Meta(ge=0, le=2**62)] | None = None  # an earlier answer's snapshot
    limit: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] = 1000
    highlight: bool = False


def _find(snapshot: Snapshot, signal: Signal, filter: Filter, window: Window, newest: bool, limit: int) -> Answer:
    """`next_page` is only a flag here, and no field is warned of."""
    search = Search(snapshot, Selection(signal, filter, window, first_page=False))
    return find_page(search, newest, limit, None, lambda _: "more")


def find_spans(snapshot: Snapshot, request: TraceRequest, signal: Signal = Signal.spans) -> Answer:
    """Or, for that signal, the trace's log lines."""
    if not re.fullmatch("[0-9a-fA-F]{1,64}", request.id):
        raise BadInput("a trace id is written in hexadecimal")
    filter = Term("trace_id", "=", request.id.lower().zfill(32))
    window = whole_window(snapshot, *parse_window(request.start, request.end))
    answer = _find(snapshot, signal, filter, window, False, PAGE_ROWS_MAX)
    if answer.next_page:
        answer.evidence.complete = False
        answer.warnings.append(
            f"this trace is larger than a page; query for trace_id={filter.value} to page through it"
        )
    return answer


def answer_trace(snapshot: Snapshot, request: TraceRequest) -> Answer:
    spans, logs = find_spans(snapshot, request), find_spans(snapshot, request, Signal.logs)
    rows = [msgspec.json.decode(row) for row in spans.rows]
    known = {None, *(row["span_id"] for row in rows)}
    spans.rows = [
        Raw(msgspec.json.encode(row | {"parent_missing": row["parent_span_id"] not in known})) for row in rows
    ]
    spans.logs, spans.warnings = logs.rows, spans.warnings or logs.warnings
    return combined(spans, logs)


def answer_context(snapshot: Snapshot, request: ContextRequest) -> Answer:
    found = re.fullmatch(r"(\d{1,19})-(\d{1,18})-(\d{1,9})", request.id)
    if not found or int(found[1]) >= 2**63:
        raise BadInput(f"{request.id!r} is not the id of a row")
    time, batch, index = map(int, found.groups())
    key, following, whole = (time, batch, index), (time, batch, index + 1), whole_window(snapshot)
    itself = _find(snapshot, Signal.logs, EVERYTHING, whole._replace(low=key, high=following), True, 1)
    if not itself.rows:
        if itself.evidence.complete:
            raise NotFound(f"no log line has the id {request.id}")
        return itself
    row: dict[str, Any] = msgspec.json.decode(itself.rows[0])
    node, own = Term("node", "=", row["node"]), [Term("service", "=", row["service"])]
    own += (Term(name, "=", text) for name in STREAM_ATTRIBUTES if isinstance(text := row["attributes"].get(name), str))
    stream, elsewhere = All((node, *own)), All((node, Not(All(tuple(own)))))
    before = _find(snapshot, Signal.logs, stream, whole._replace(high=key), True, request.before or 1)
    after = _find(snapshot, Signal.logs, stream, whole._replace(low=following), False, request.after or 1)
    just_before = whole._replace(low=(max(0, time - JUST_BEFORE_NS), 0, 0), high=key)
    nearby = _find(snapshot, Signal.logs, elsewhere, just_before, True, NEARBY_ROWS)
    itself.rows = before.rows[: request.before][::-1] + itself.rows + after.rows[: request.after]
    itself.nearby = nearby.rows[::-1]
    return combined(itself, before, after, nearby)


def answer_tail(snapshot: Snapshot, request: TailRequest) -> Answer:
    signal, filter = Signal[request.signal], parse_filter(request.filter, request.ignore_case)
    after = snapshot.last_batch if request.after is None else request.after
    answer = find_tail(snapshot, signal, filter, after, request.limit)
    if request.highlight:
        answer.highlights = highlights(answer.rows, signal, filter)
    return answer


def find_tail(snapshot: Snapshot, signal: Signal, filter: Filter, after: int, limit: int) -> Answer:
    """A reader holds only a number. If more has come than fits a page, it gets the newest and a count of the rest."""
    window = whole_window(snapshot)._replace(since=after, floor=after + 1)
    answer = _find(snapshot, signal, filter, window, True, limit)
    answer.rows.sort(
        key=lambda row: [int(part) for part in bytes(memoryview(row)[7:70]).split(b'"')[0].split(b"-")[1:]]
    )
    answer.missed = 0
    if answer.next_page:
        totals = Totals(Search(snapshot, Selection(signal, filter, window)), [], None)
        totals.run()
        answer.missed = totals.groups.counts[0] - len(answer.rows)
        answer.evidence.complete = False
        answer.warnings.append(f"{answer.missed} more rows came than fit a page")
    return combined(answer)
