"""Counts and a measure, by any fields and by step of time."""

import re

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import SECOND, TIME_END, parse_duration
from ripstop.errors import BadInput
from ripstop.protocol.answer import Answer
from ripstop.query.encode.json_groups import json_groups
from ripstop.query.execute.accumulators import ACCUMULATORS
from ripstop.query.execute.executor import LOCAL, Executor
from ripstop.query.execute.run import execute
from ripstop.query.native.filtered import FilteredRows
from ripstop.query.native.requests import AggregateRequest
from ripstop.query.plan.nodes import Aggregate, Measure, Series
from ripstop.query.plan.window import Steps

LOOKBACK_NS = 600 * SECOND


def answer_aggregate(snapshot: Snapshot, request: AggregateRequest, executor: Executor = LOCAL) -> Answer:
    step = _step_of(request)
    asked = FilteredRows(request, snapshot)
    measure = None if request.measure is None else _parse_measure(request.measure)
    if measure and measure.function == "rate" and request.signal != "metrics" and not step:
        raise BadInput(f"the rate of {request.signal} is their count a second, which needs a `step`")
    rows = Series(asked.plan, LOOKBACK_NS) if request.signal == "metrics" and _needs_pairs(measure) else asked.plan
    by = tuple(dict.fromkeys(request.by))
    plan = Aggregate(rows, by, Steps(step) if step else None, measure, request.budget)
    result = execute(plan, snapshot, executor, request.explain)
    fields = (*by, measure.field) if measure and measure.field else by
    return asked.answer(result, json_groups(result.output, step), fields)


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
    if found := re.fullmatch(r"p(100|\d\d?(?:\.\d{1,6})?)\((.+)\)", text):
        percent, field = found.groups()
        return Measure("quantile", field, percent)
    function, _, rest = text.partition("(")
    if function in ACCUMULATORS and re.fullmatch(r".+\)", rest):
        return Measure(function, rest.removesuffix(")"))
    raise BadInput(
        f"{text!r} is not a measure; they are rate, and sum, avg, min, max, last and pNN of a field: p95(took)"
    )


def _needs_pairs(measure: Measure | None) -> bool:
    """Does this measure of metrics compare each point with the one before it?"""
    if measure is None:
        return False
    return measure.function == "rate" or (measure.function == "quantile" and measure.field == "value")
