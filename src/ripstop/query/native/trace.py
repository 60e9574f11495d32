"""One trace: its spans, and the log lines that carry its id."""

import re

import pyarrow.compute as pc

from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import BadInput
from ripstop.limits import PAGE_ROWS_MAX
from ripstop.otlp.arrays import mask_of
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer
from ripstop.query.encode.answer import answer_of, note_omission
from ripstop.query.encode.json_rows import json_rows
from ripstop.query.execute.executor import LOCAL, Executor
from ripstop.query.execute.run import PlanResult, execute
from ripstop.query.filter.conditions import Term
from ripstop.query.native.requests import TraceRequest, parse_window
from ripstop.query.output.rows import Rows
from ripstop.query.plan.nodes import Filter, Scan, TopK
from ripstop.query.plan.window import whole_window


def answer_trace(snapshot: Snapshot, request: TraceRequest, executor: Executor = LOCAL) -> Answer:
    spans = _find(snapshot, request, Signal.spans, executor)
    logs = _find(snapshot, request, Signal.logs, executor)
    if spans.output:
        _mark_missing_parents(spans.output)
    answer = answer_of(spans, json_rows(spans.output, mark="parent_missing"), logs)
    answer.logs = json_rows(logs.output)
    if spans.rest or logs.rest:
        _note_too_large(answer, request)
    return answer


def find_spans(snapshot: Snapshot, request: TraceRequest) -> tuple[Rows, Answer]:
    """Return only the spans, and an answer that has their evidence."""
    spans = _find(snapshot, request, Signal.spans, LOCAL)
    answer = answer_of(spans)
    if spans.rest:
        _note_too_large(answer, request)
    return spans.output, answer


def _find(snapshot: Snapshot, request: TraceRequest, signal: Signal, executor: Executor) -> PlanResult[Rows]:
    window = whole_window(snapshot, *parse_window(request.start, request.end))
    rows = Filter(Scan(signal, window), Term("trace_id", "=", _stored_id(request)))
    return execute(TopK(rows, PAGE_ROWS_MAX, newest_first=False), snapshot, executor)


def _stored_id(request: TraceRequest) -> str:
    if not re.fullmatch("[0-9a-fA-F]{1,64}", request.id):
        raise BadInput("a trace id is written in hexadecimal")
    return request.id.lower().zfill(32)


def _mark_missing_parents(spans: Rows) -> None:
    parents = spans.column("parent_span_id")
    is_known = pc.is_in(parents, spans.column("span_id"))
    spans.mark(mask_of(pc.and_not(parents.is_valid(), is_known)))


def _note_too_large(answer: Answer, request: TraceRequest) -> None:
    note_omission(
        answer, f"this trace is larger than a page; query for trace_id={_stored_id(request)} to page through it"
    )
