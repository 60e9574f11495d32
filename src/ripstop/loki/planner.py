"""Builds the plan of a LogQL query."""

from ripstop.catalog.snapshot import Snapshot
from ripstop.limits import GROUP_FIELDS_MAX, SAMPLES_MAX
from ripstop.loki.expressions import Aggregated, Binary, Metric, Number, OverTime
from ripstop.loki.labels import LabelSet, LineBytes, field_for
from ripstop.otlp.batch import Signal
from ripstop.query.fields.lookup import Field
from ripstop.query.filter.conditions import Condition
from ripstop.query.plan.nodes import (
    Aggregate,
    Constant,
    Extend,
    Filter,
    Measure,
    Range,
    Scan,
    Vector,
    VectorAggregate,
    VectorBinary,
)
from ripstop.query.plan.ranges import RANGE_GROUPS_MAX, SlidingRanges
from ripstop.query.plan.window import whole_window

# Fields that no label can be taken for, since a label's name has no space.
LABEL_SET, LINE_BYTES = "all labels", "line bytes"


def plan_lines(snapshot: Snapshot, condition: Condition, start: int, end: int) -> Filter:
    return Filter(Scan(Signal.logs, whole_window(snapshot, start, end)), condition)


def plan_metric(snapshot: Snapshot, metric: Metric, times: range) -> Vector:
    match metric:
        case Number():
            return Constant(metric.value, times, is_scalar=not metric.is_vector)
        case OverTime():
            return _plan_range(snapshot, metric, times, None)
        case Binary():
            left = plan_metric(snapshot, metric.left, times)
            right = plan_metric(snapshot, metric.right, times)
            return VectorBinary(metric.operator, left, right)
        case Aggregated():
            how = metric.how
            names = sorted(set(how.grouping.names))
            is_sum_by = how.function == "sum" and not how.grouping.without and len(names) <= GROUP_FIELDS_MAX
            if is_sum_by and isinstance(metric.inner, OverTime):  # so the other labels need never be worked out
                return _plan_range(snapshot, metric.inner, times, names)
            kept = Constant(min(metric.kept, SAMPLES_MAX), times, is_scalar=True) if metric.kept else None
            return VectorAggregate(plan_metric(snapshot, metric.inner, times), how, kept)


def _plan_range(snapshot: Snapshot, metric: OverTime, times: range, names: list[str] | None) -> Range:
    """With no `names`, every set of labels is a series."""
    stages = metric.logs.stages
    labels: dict[str, Field] = {LABEL_SET: LabelSet(stages)}
    if names is not None:
        labels = {name: field_for(name, stages) for name in names}
    fields = dict(labels)
    measure = None
    if metric.function.startswith("bytes"):
        fields[LINE_BYTES] = LineBytes()
        measure = Measure("sum", LINE_BYTES)
    ranges = SlidingRanges(times, metric.range, metric.offset)
    lines = Extend(plan_lines(snapshot, metric.logs.condition, *ranges.extent()), tuple(fields.items()))
    counts = Aggregate(lines, tuple(labels), ranges.steps(), measure, groups_max=RANGE_GROUPS_MAX)
    per_second = metric.function.endswith("rate")
    return Range(counts, times, metric.range, metric.offset, per_second, by_label_set=names is None)
