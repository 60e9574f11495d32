"""Counts and a measure, by any fields and by step of time."""

import re
from dataclasses import dataclass

import numpy as np

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import TIME_END, parse_duration
from ripstop.errors import BadInput
from ripstop.protocol.answer import Answer
from ripstop.query.encode.json_groups import json_groups
from ripstop.query.execute.accumulators import ACCUMULATORS
from ripstop.query.execute.executor import LOCAL, Executor
from ripstop.query.execute.rate import INCREASE_SPAN_MAX
from ripstop.query.execute.run import execute
from ripstop.query.execute.total import VALUE_AGE_MAX
from ripstop.query.fields.grouping import distinct_rows
from ripstop.query.fields.lookup import Derived, built_in
from ripstop.query.fields.values import FieldValues
from ripstop.query.native.filtered import FilteredRows
from ripstop.query.native.requests import AggregateRequest
from ripstop.query.output.groups import Axis, Groups
from ripstop.query.plan.nodes import Aggregate, Extend, Measure, Relation, Series
from ripstop.query.plan.window import Steps
from ripstop.query.sources.source import Visit

FIELDS_WITH_UNITS = "value", "sum", "min", "max"
TOTAL = Measure("total", "value")


@dataclass(frozen=True)
class MetricUnit(Derived):
    """A metric's own unit, and never an attribute of that name."""

    def values(self, visit: Visit) -> FieldValues:
        return built_in(visit, "unit")


def answer_aggregate(snapshot: Snapshot, request: AggregateRequest, executor: Executor = LOCAL) -> Answer:
    step = _step_of(request)
    asked = FilteredRows(request, snapshot)
    measure = None if request.measure is None else _parse_measure(request.measure)
    if measure and measure.function == "rate" and request.signal != "metrics" and not step:
        raise BadInput(f"the rate of {request.signal} is their count a second, which needs a `step`")
    if measure == TOTAL and request.signal != "metrics":
        raise BadInput(f"total(value) adds up series of metrics; for {request.signal}, use sum")
    by = tuple(dict.fromkeys(request.by))
    of_metrics = measure if request.signal == "metrics" else None
    rows: Relation = asked.plan
    units = ("unit",) if _has_unit(of_metrics) and "unit" not in by else ()
    if units:
        rows = Extend(rows, (("unit", MetricUnit()),))
    plan = Aggregate(_as_series(rows, of_metrics), by + units, Steps(step) if step else None, measure, request.budget)
    result = execute(plan, snapshot, executor, request.explain)
    groups = _without_needless_units(result.output) if units else result.output
    fields = (*by, measure.field) if measure and measure.field else by
    answer = asked.answer(result, json_groups(groups, step), fields)
    if units and "unit" in groups.fields:
        answer.warnings.append("these points are in more than one unit, so they are also grouped by `unit`")
    return answer


def _step_of(request: AggregateRequest) -> int:
    """Return 0 if there is none."""
    if request.step is None:
        if request.budget:
            raise BadInput("a `budget` needs a `step`, on whose edges pages can end")
        return 0
    step = parse_duration(request.step)
    if not 0 < step < TIME_END:
        raise BadInput(f"a step of {request.step} is out of range")
    return step


def _parse_measure(text: str) -> Measure:
    if text == "rate":
        return Measure("rate")
    if text == "total(value)":
        return TOTAL
    if found := re.fullmatch(r"p(100|\d\d?(?:\.\d{1,6})?)\((.+)\)", text):
        percent, field = found.groups()
        return Measure("quantile", field, percent)
    function, _, rest = text.partition("(")
    if function in ACCUMULATORS and re.fullmatch(r".+\)", rest):
        return Measure(function, rest.removesuffix(")"))
    raise BadInput(
        f"{text!r} is not a measure; they are rate, total(value), "
        "and sum, avg, min, max, last and pNN of a field: p95(took)"
    )


def _as_series(rows: Relation, measure: Measure | None) -> Relation | Series:
    """Return a Series if this measure of metrics compares each point with its neighbours."""
    if measure == TOTAL:
        return Series(rows, VALUE_AGE_MAX)
    if measure is None:
        return rows
    covers_histograms = measure.function in ("avg", "quantile") and measure.field == "value"
    return Series(rows, INCREASE_SPAN_MAX) if measure.function == "rate" or covers_histograms else rows


def _has_unit(measure: Measure | None) -> bool:
    return measure is not None and (measure.function == "rate" or measure.field in FIELDS_WITH_UNITS)


def _without_needless_units(groups: Groups) -> Groups:
    """Leave the unit out of the groups, unless the other fields have the same values in two units."""
    others = dict(groups.fields)
    units: Axis = others.pop("unit")
    codes = [np.zeros(len(groups.counts), np.int32), *(axis.codes for axis in others.values())]
    without, _ = distinct_rows(*codes)
    with_units, _ = distinct_rows(*codes, units.codes)
    return groups if len(with_units) > len(without) else groups._replace(fields=others)
