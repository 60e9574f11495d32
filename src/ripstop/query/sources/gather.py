"""Copies chosen rows out of a source, as the columns that rows have in every source."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import NULL_VIEW, Numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED, Attribute
from ripstop.query.output.rows import COLUMN_KINDS, Rows
from ripstop.query.output.templates import Slot, literal, member, template_of
from ripstop.query.sources.source import Visit

ATTRIBUTE_FORMS = {"string": "string", "bool": "bool", "int": "int64", "double": "double"}
NAME_PUNCTUATION = len(',"":""')


class _Recipe(NamedTuple):
    gatherer: kernels.Gatherer
    inputs: tuple[str, ...]  # the stored columns, in the order in which the gatherer takes them
    whole: list[str]  # those that are read whole: all but the searched one, which has pages


def attribute_slots(attribute_columns: tuple[str, ...]) -> list[Slot]:
    """Return slots that write all of a row's attributes as one JSON object, whether or not they have columns."""
    attributes = filter(None, map(Attribute.of_column, attribute_columns))
    promoted = [member(one.key, ATTRIBUTE_FORMS[one.type], one.column) for one in attributes]
    return [literal(b"{"), *promoted, Slot(b",", "attributes", "members"), literal(b"}")]


@lru_cache(64)
def kinds_of(signal: Signal, columns: tuple[str, ...]) -> bytes:
    return "".join(COLUMN_KINDS[signal.name][name] for name in columns).encode()


@lru_cache(64)
def _recipe(signal: Signal, columns: tuple[str, ...], attribute_columns: tuple[str, ...]) -> _Recipe:
    inputs = columns + attribute_columns if "attributes" in columns else columns
    name_weights = bytes(len(name) + NAME_PUNCTUATION for name in columns)
    attributes = template_of(attribute_slots(attribute_columns), inputs)
    gatherer = kernels.Gatherer(kinds_of(signal, columns), name_weights, attributes)
    return _Recipe(gatherer, inputs, [name for name in inputs if name != SEARCHED[signal]])


def gather(visit: Visit, rows: Numbers, columns: tuple[str, ...]) -> kernels.Fragment:
    """Return a copy of these rows. What they share is copied once, so it is never much larger than the source."""
    signal = visit.table.signal
    recipe = _recipe(signal, columns, visit.table.attribute_columns())
    visit.load(recipe.whole)
    found = visit.columns
    if len(recipe.whole) < len(recipe.inputs):
        found = found | {SEARCHED[signal]: visit.searched(rows=rows)}
    views = [NULL_VIEW if cells is None else cells.view for cells in map(found.get, recipe.inputs)]
    return recipe.gatherer.gather(views, rows)


def gather_rows(visit: Visit, rows: Numbers, columns: tuple[str, ...]) -> Rows:
    """Return these rows in the order given."""
    positions = np.arange(len(rows))
    return Rows(visit.table.signal.name, columns, len(rows), [gather(visit, rows, columns)], [positions])
