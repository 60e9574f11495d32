"""Works out a metric query. Each range is one aggregate over the store; the rest is arithmetic on those."""

from functools import cache

import msgspec
import numpy as np

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import SECOND, TIME_END
from ripstop.errors import BadInput
from ripstop.limits import GROUP_FIELDS_MAX
from ripstop.loki import matrix
from ripstop.loki.expressions import Aggregation, Binary, Metric, Number, OverTime
from ripstop.loki.labels import LabelSet, LineBytes, field_for
from ripstop.loki.matrix import Labels, Matrix
from ripstop.otlp.arrays import Numbers
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer
from ripstop.query.aggregate import Totals
from ripstop.query.evidence import conclude
from ripstop.query.fields import Field, Label
from ripstop.query.groups import Steps
from ripstop.query.request import Selection, whole_window
from ripstop.query.search import Search
from ripstop.query.syntax import Filter


def search_logs(snapshot: Snapshot, filter: Filter, start: int, end: int) -> Search:
    window = whole_window(snapshot, *(min(max(0, time), TIME_END) for time in (start, end)))
    return Search(snapshot, Selection(Signal.logs, filter, window, first_page=False))


def label_text(value: Label) -> str:
    return (
        value
        if isinstance(value, str)
        else (value if isinstance(value, bytes) else msgspec.json.encode(value)).decode()
    )


class Evaluation:
    def __init__(self, snapshot: Snapshot, times: range) -> None:
        self._snapshot, self._times = snapshot, times
        self.answers: list[Answer] = []

    def of(self, metric: Metric) -> Matrix:
        if isinstance(metric, Number):
            values = matrix.zeros(1, len(self._times)) + metric.value
            return Matrix([()], values, np.ones(values.shape, np.bool_), not metric.is_vector)
        if isinstance(metric, OverTime):
            return self._over_time(metric, None)
        with np.errstate(all="ignore"):
            if isinstance(metric, Binary):
                return matrix.combined(self.of(metric.left), self.of(metric.right), metric)
            return self._aggregation(metric)

    def _aggregation(self, metric: Aggregation) -> Matrix:
        names = sorted(set(metric.labels))
        plain_sum = metric.function == "sum" and not metric.without and len(names) <= GROUP_FIELDS_MAX
        if plain_sum and isinstance(metric.inner, OverTime):
            return self._over_time(metric.inner, names)
        if (inner := self.of(metric.inner)).is_scalar:
            raise BadInput(f"{metric.function} takes series, not a number")
        return matrix.aggregated(inner, metric)

    def _over_time(self, metric: OverTime, names: list[str] | None) -> Matrix:
        """With no `names`, every set of labels is a series. A range takes in its end, and not its start."""
        times, stages, in_bytes = self._times, metric.logs.stages, metric.function.startswith("bytes")
        first_end = times[0] - metric.offset + 1
        search = search_logs(
            self._snapshot, metric.logs.filter, first_end - metric.range, first_end + times[-1] - times[0]
        )
        # Cut so that each range is a whole number of parts. They do not move with the window, so counts can be kept.
        first_step, origin = divmod(first_end, times.step)
        steps = Steps(times.step, origin, -metric.range % times.step) if len(times) > 1 else None
        by: list[Field] = [LabelSet(stages)] if names is None else [field_for(name, stages) for name in names]
        totals = Totals(search, by, steps, total_of=LineBytes() if in_bytes else None)
        totals.run()
        self.answers.append(conclude(search, [], search.window, None))

        @cache
        def labels_of(group: tuple[Label, ...]) -> Labels:
            pairs = msgspec.json.decode(str(group[0])).items() if names is None else zip(names, group, strict=True)
            return tuple(sorted((name, label_text(value)) for name, value in pairs if value not in (None, "")))

        groups, counts = list(totals.groups.numbers), np.array(totals.groups.counts)
        labels, series = matrix.numbered(labels_of(group[bool(steps) :]) for group in groups)
        enters, leaves = np.zeros(len(groups), np.int64), np.ones(len(groups), np.int64)
        if steps:
            step, after_cut = np.divmod(np.array([group[0] for group in groups], np.int64), 2 if steps.cut else 1)
            enters = step - first_step + 1
            leaves = enters + (after_cut * steps.cut + metric.range) // steps.length

        def summed(amounts: Numbers) -> Numbers:
            changes = matrix.zeros(len(labels), len(times) + 1)
            for places, sign in ((enters, 1), (leaves, -1)):
                np.add.at(changes, (series, places.clip(0, len(times))), sign * amounts.astype(np.float64))
            return changes.cumsum(axis=1)[:, :-1]

        values = lines = summed(counts)
        if in_bytes:
            sums = totals.results()
            values = summed(np.array([sums.get(number, {}).get("value", 0) for number in range(len(groups))]))
        return Matrix(labels, values / (metric.range / SECOND if metric.function.endswith("rate") else 1), lines > 0)
