"""The small counts in a manifest that answer the commonest aggregates unread."""

import numpy as np

from ripstop import kernels
from ripstop.common.units import SECOND
from ripstop.otlp.arrays import Cells, Columns
from ripstop.otlp.batch import Signal
from ripstop.segment.manifest import Table, Tally

TALLIED = {Signal.logs: ["service", "level"], Signal.metrics: ["service", "name"], Signal.spans: ["service", "status"]}
STEPS = [SECOND, 60 * SECOND, 3600 * SECOND, 2**63 - 1]
COUNTS_MAX = 128  # in one row group, which is about a tenth of a byte a row
LABEL_BYTES_MAX = 256


def count_rows(columns: Columns, names: list[str], labels: dict[str, int]) -> Tally | None:
    """Use the finest step that gives few enough counts. `labels` numbers the texts, and grows."""
    if not all(name in columns and not columns[name].null_count for name in names):
        return None
    times, outer, inner = (Cells(columns[name]) for name in ("time", *names))
    if max(len(outer.dictionary.array), len(inner.dictionary.array)) > COUNTS_MAX:
        return None
    outers, inners = outer.dictionary.values, inner.dictionary.values
    if max(map(len, outers + inners)) > LABEL_BYTES_MAX:
        return None
    first, last = int(times.numbers.min()), int(times.numbers.max())
    for step in STEPS:
        if (steps := last // step - first // step + 1) > COUNTS_MAX:
            continue
        table, edged = kernels.count_cells(times.view, outer.view, inner.view, first // step * step, step, steps)
        counts = np.frombuffer(table, np.int64).reshape(steps, len(outers), len(inners))
        if np.count_nonzero(counts) <= COUNTS_MAX:
            found: list[int] = []
            for bucket, one, other, count in zip(
                *(axis.tolist() for axis in (*counts.nonzero(), counts[counts > 0])), strict=True
            ):
                texts = labels.setdefault(outers[one], len(labels)), labels.setdefault(inners[other], len(labels))
                found += bucket, *texts, count
            return Tally(step, found, edged)
    return None


class Tallies:
    """All of a table's counts, as columns. A row group without any has a step of zero."""

    def __init__(self, table: Table) -> None:
        self.labels, self.steps = table.labels, [group.tally.step if group.tally else 0 for group in table.groups]
        self.edged = [bool(group.tally and group.tally.edged) for group in table.groups]
        parts = [np.array(group.tally.counts if group.tally else [], np.int64).reshape(-1, 4) for group in table.groups]
        self.groups = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        buckets, *codes, self.counts = np.concatenate(parts).T.copy()
        self.codes = dict(zip(table.tallied, codes, strict=True))
        firsts, steps = (
            np.array([group.first[0] for group in table.groups])[self.groups],
            np.array(self.steps)[self.groups],
        )
        starts = (firsts // steps + buckets) * steps + ~np.array(self.edged)[self.groups]
        self.times = np.maximum(firsts, starts)  # each within its step and its row group
