"""Runs the node Range, which turns an aggregate of rows into series."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.common.units import SECOND
from ripstop.errors import BadInput
from ripstop.limits import GROUPS_MAX, PAGE_BYTES_MAX, SAMPLES_MAX
from ripstop.otlp.arrays import BINARY, Numbers
from ripstop.query.caller import CALLER, Reservation
from ripstop.query.output.groups import Axis, Groups, TooManyGroups, Value, text_of
from ripstop.query.plan.nodes import Range
from ripstop.query.plan.ranges import SlidingRanges
from ripstop.query.vectors.labels import EVERY_LABEL, LabelGroups, LabelSets, pack
from ripstop.query.vectors.matrix import Matrix

SERIES_BYTES = 100  # while its labels are packed, beside three copies of those
LABELS_BYTES_MAX = 4 * PAGE_BYTES_MAX  # of all series
SLICE_GROUPS = 65536  # so many are worked on at once, which keeps the arrays made on the way small


def totals_over_ranges(node: Range, groups: Groups, memory: Reservation) -> Matrix:
    """Each step's amount enters a running total with the first range that holds it, and leaves after the last."""
    times = len(node.times)
    labels, series = _series_of(groups, node.by_label_set, memory)
    if len(labels) * times > SAMPLES_MAX:
        raise BadInput(
            f"{len(labels)} series at {times} times pass {SAMPLES_MAX} samples; use `sum by (…)`, or a longer step"
        )
    amounts = groups.figures["value"].numbers if node.input.measure else None
    lines = np.zeros((len(labels), times + 1))
    totals = lines if amounts is None else np.zeros(lines.shape)
    memory.resize(labels.size() + 3 * lines.nbytes + series.nbytes)
    if groups.steps and node.input.steps:
        ranges = SlidingRanges(node.times, node.length, node.offset)
        enters, leaves = ranges.holding(node.input.steps, np.array(groups.steps.values, np.int64))
        steps = groups.steps.codes
    else:
        enters, leaves = np.array([0]), np.array([1])
        steps = np.zeros(len(series), np.int32)
    for part in _slices(len(series)):
        for ends, sign in ((enters, 1.0), (leaves, -1.0)):
            cells = series[part], ends.take(steps[part])
            np.add.at(lines, cells, sign * groups.counts[part])
            if amounts is not None:
                np.add.at(totals, cells, sign * amounts[part])
    np.cumsum(lines, axis=1, out=lines)
    present = lines[:, :times] > 0
    if amounts is not None:
        np.cumsum(totals, axis=1, out=totals)
    if node.per_second:
        totals /= node.length / SECOND
    return Matrix(labels, totals[:, :times].copy(), present)


def _series_of(groups: Groups, by_label_set: bool, memory: Reservation) -> tuple[LabelSets, Numbers]:
    """Return the labels of each series, and the series of each group."""
    axes = list(groups.fields.values())
    table = kernels.GroupTable(len(axes))
    combinations = np.empty(len(groups.counts), np.int32)
    for part in _slices(len(combinations)):
        sliced = [Axis(axis.codes[part].astype(np.int64), axis.values) for axis in axes]
        combinations[part] = np.frombuffer(table.add(sliced, groups.counts[part]), np.int64)
        if len(table) > GROUPS_MAX:
            raise TooManyGroups.past(GROUPS_MAX)
    codes = [np.frombuffer(table.codes(place), np.int32).tolist() for place in range(len(axes))]
    found = []
    size = 0
    for combination in range(len(table)):
        values = [table.values[place][own[combination]] for place, own in enumerate(codes)]
        found.append(_labels_of(dict(zip(groups.fields, values, strict=True)), by_label_set))
        size += SERIES_BYTES + 3 * len(found[-1])
        if size > LABELS_BYTES_MAX:
            raise TooManyGroups.past(GROUPS_MAX)
        memory.resize(size)
    distinct = LabelGroups(EVERY_LABEL)  # values that differ may read the same, such as 1 and "1"
    series = distinct.add(LabelSets(pa.array(found, BINARY)))
    return distinct.labels(), series.astype(np.int32).take(combinations)


def _labels_of(values: dict[str, Value], by_label_set: bool) -> bytes:
    if by_label_set:
        (label_set,) = values.values()
        values = msgspec.json.decode(text_of(label_set))
    return pack({name: text_of(value) for name, value in values.items() if value is not None})


def _slices(count: int) -> Iterator[slice]:
    for start in range(0, count, SLICE_GROUPS):
        CALLER.get().check()
        yield slice(start, start + SLICE_GROUPS)
