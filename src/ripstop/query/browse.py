"""Says which fields the rows of a window have, and what values one of them takes."""

from itertools import takewhile
from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from ripstop import kernels
from ripstop.answer import Answer
from ripstop.limits import GROUPS_MAX, PAGE_ROWS_MAX
from ripstop.otlp.arrays import Cells
from ripstop.otlp.tables import Attribute
from ripstop.query.aggregate import Totals
from ripstop.query.evidence import conclude
from ripstop.query.fields import BUILT_IN, BUILT_IN_FIELDS, RECORD, RESOURCE
from ripstop.query.groups import TooManyGroups
from ripstop.query.history import History
from ripstop.query.request import Budget, Request, select
from ripstop.query.search import Search
from ripstop.query.sources import PartialScan, Scan
from ripstop.query.strides import Strides

Names = dict[tuple[str, str], None]  # each with its place


class FieldsRequest(Request, kw_only=True):
    field: str | None = None
    limit: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] = 1000


def answer_fields(history: History, request: FieldsRequest) -> Answer:
    search = Search(history, select(request, history))
    rows, note = _names(search) if request.field is None else _values(search, request.field)
    answer = conclude(search, rows[: request.limit], search.window, None, filter(None, [request.field]))
    answer.warnings += [note] * bool(note)
    answer.evidence.complete &= not note
    return answer


def _values(search: Search, field: str) -> tuple[list[Raw], str]:
    totals, note = Totals(search, [field], None), ""
    try:
        totals.run()
    except TooManyGroups:
        totals, note = (
            Totals(search, [field], None),
            "this field has very many values; only the newest rows were counted",
        )
        for _ in Strides(search, Budget(rows=GROUPS_MAX // 2), True):
            totals.run()
    rows = (msgspec.json.decode(row) for row in totals.rows())
    found = ({"value": row["group"][field], "count": row["count"]} for row in rows if row["group"][field] is not None)
    return [Raw(msgspec.json.encode(row)) for row in found], note


def _names(search: Search) -> tuple[list[Raw], str]:
    names: Names = {(name, BUILT_IN): None for name in BUILT_IN_FIELDS[search.selection.signal]}

    def visit(scan: Scan) -> None:
        if len(rows := search.matching(scan)):
            part = scan if len(rows) == scan.rows else PartialScan(scan, rows)
            found = part.remember("names", lambda: _names_in(part))
            with search.lock:
                names.update(found)

    search.visit_all(takewhile(lambda _: len(names) <= PAGE_ROWS_MAX, search.every_source(True)), visit)
    note = "there are very many fields; only those of the newest rows are listed" * (len(names) > PAGE_ROWS_MAX)
    return [Raw(msgspec.json.encode({"name": name, "place": place})) for name, place in sorted(names)], note


def _names_in(scan: Scan) -> tuple[Names, int]:
    attributes = filter(None, map(Attribute.of_column, scan.shelf.attribute_columns()))
    names: Names = {(attribute.key, RECORD): None for attribute in attributes if scan.get(attribute.column)}
    for place in (RECORD, RESOURCE):
        if cells := scan.get(place):
            texts = Cells(cells.array.dictionary.take(cells.array.indices.unique())) if cells.coded else cells
            names |= {
                (key[1:].decode(), place): None for key in kernels.list_members(texts.view)[0][: PAGE_ROWS_MAX + 1]
            }
    return names, sum(200 + len(name) for name, _ in names)
