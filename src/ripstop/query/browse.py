"""Says which fields the rows of a window have, and what values one of them takes."""

from functools import partial
from itertools import takewhile
from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from ripstop import kernels
from ripstop.catalog.snapshot import Snapshot
from ripstop.limits import GROUPS_MAX, PAGE_ROWS_MAX
from ripstop.otlp.arrays import Cells
from ripstop.otlp.tables import Attribute
from ripstop.protocol.answer import Answer
from ripstop.query.aggregate import Totals
from ripstop.query.evidence import conclude
from ripstop.query.fields import BUILT_IN, BUILT_IN_FIELDS, RECORD, RESOURCE, Field, Label
from ripstop.query.groups import TooManyGroups
from ripstop.query.request import Budget, Request, select
from ripstop.query.search import Search
from ripstop.query.sources import PartialScan, Scan
from ripstop.query.strides import Strides

Names = dict[tuple[str, str], None]  # each with its place


class FieldsRequest(Request, kw_only=True):
    field: str | None = None
    limit: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] = 1000


def answer_fields(snapshot: Snapshot, request: FieldsRequest) -> Answer:
    search = Search(snapshot, select(request, snapshot))
    if request.field is None:
        names, note = names_of(search, [RECORD, RESOURCE])
        rows: list[dict[str, object]] = [{"name": name, "place": place} for name, place in sorted(names)]
    else:
        values, note = values_of(search, request.field)
        rows = [
            {"value": Raw(one) if isinstance(one, bytes) else one, "count": n} for one, n in values[: request.limit]
        ]
    return noted(search, [Raw(msgspec.json.encode(row)) for row in rows[: request.limit]], note, request.field)


def noted(search: Search, rows: list[Raw], note: str, field: str | None = None) -> Answer:
    """A note says what was left out."""
    answer = conclude(search, rows, search.window, None, filter(None, [field]))
    answer.warnings += [note] * bool(note)
    answer.evidence.complete &= not note
    return answer


def values_of(search: Search, field: Field) -> tuple[list[tuple[Label, int]], str]:
    """Return each with its count, the commonest first, and a note."""
    totals, note = Totals(search, [field], None), ""
    try:
        totals.run()
    except TooManyGroups:
        totals, note = Totals(search, [field], None), "there are very many values; only the newest rows were counted"
        for _ in Strides(search, Budget(rows=GROUPS_MAX // 2), True):
            totals.run()
    counted = zip(totals.groups.numbers, totals.groups.counts, strict=True)
    found = ((value, count) for (value,), count in counted if value is not None)
    return sorted(found, key=lambda pair: (-pair[1], repr(pair[0]))), note


def names_of(search: Search, places: list[str]) -> tuple[Names, str]:
    names: Names = {(name, BUILT_IN): None for name in BUILT_IN_FIELDS[search.selection.signal]}

    def visit(scan: Scan) -> None:
        if len(rows := search.matching(scan)):
            part = scan if len(rows) == scan.rows else PartialScan(scan, rows)
            for place in places:
                found = part.remember(("names", place), partial(_names_in, part, place))
                with search.lock:
                    names.update(found)

    search.visit_all(takewhile(lambda _: len(names) <= PAGE_ROWS_MAX, search.every_source(True)), visit)
    return names, "there are very many fields; only those of the newest rows are listed" * (len(names) > PAGE_ROWS_MAX)


def _names_in(scan: Scan, place: str) -> tuple[Names, int]:
    attributes = filter(None, map(Attribute.of_column, scan.shelf.attribute_columns() if place == RECORD else ()))
    names: Names = {(attribute.key, RECORD): None for attribute in attributes if scan.get(attribute.column)}
    if cells := scan.get(place):
        texts = Cells(cells.array.dictionary.take(cells.array.indices.unique())) if cells.coded else cells
        names |= {(key[1:].decode(), place): None for key in kernels.list_members(texts.view)[0][: PAGE_ROWS_MAX + 1]}
    return names, sum(200 + len(name) for name, _ in names)
