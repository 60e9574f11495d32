"""Rewrites a plan's rows into the one form that is read. Whatever must hold for every question belongs here."""

from collections.abc import Mapping
from typing import NamedTuple

from ripstop.otlp.batch import Signal
from ripstop.query.fields.lookup import Field
from ripstop.query.filter.conditions import EVERYTHING, Condition, all_of, with_fields
from ripstop.query.plan.nodes import Filter, Relation, Scan
from ripstop.query.plan.window import Window


class Selection(NamedTuple):
    """A scan with every filter pushed into it. Skipping, tallies and cached parts all go by its one condition."""

    signal: Signal
    window: Window
    condition: Condition
    fields: Mapping[str, Field]  # by the names that the plan gave them

    def field(self, name: str) -> Field:
        return self.fields.get(name, name)


def selection_of(node: Relation) -> Selection:
    if isinstance(node, Scan):
        return Selection(node.signal, node.window, EVERYTHING, {})
    signal, window, condition, fields = selection_of(node.input)
    if isinstance(node, Filter):
        added = with_fields(node.condition, fields) if fields else node.condition
        return Selection(signal, window, all_of([condition, added]), fields)
    return Selection(signal, window, condition, {**fields, **dict(node.fields)})
