"""The small counts in a manifest that answer the commonest aggregates unread."""

import numpy as np

from ripstop.otlp.arrays import Cells, Columns
from ripstop.otlp.batch import Signal
from ripstop.segment.manifest import Table, Tally
from ripstop.units import SECOND

TALLIED = {Signal.logs: ["service", "level"], Signal.metrics: ["service", "name"], Signal.spans: ["service", "status"]}
STEPS = [SECOND, 60 * SECOND, 3600 * SECOND, 2**63 - 1]
COUNTS_MAX = 128  # in one row group, which is about a tenth of a byte a row
LABEL_BYTES_MAX = 256


def count_rows(columns: Columns, names: list[str], labels: dict[str, int]) -> Tally | None:
    """Use the finest step that gives few enough counts. `labels` numbers the texts, and grows."""
    if not all(name in columns and not columns[name].null_count for name in names):
        return None
    times, (outer, inner) = Cells(columns["time"]).numbers, (Cells(columns[name]) for name in names)
    shape = len(outer.dictionary.array), len(inner.dictionary.array)
    if max(shape) > COUNTS_MAX or max(map(len, outer.dictionary.values + inner.dictionary.values)) > LABEL_BYTES_MAX:
        return None
    pairs, first, last = outer.numbers * shape[1] + inner.numbers, int(times.min()), int(times.max())
    for step in STEPS:
        steps = last // step - first // step + 1
        if steps > COUNTS_MAX:
            continue
        counts = np.bincount((times // step - first // step) * (shape[0] * shape[1]) + pairs)
        places = np.flatnonzero(counts)
        if len(places) <= COUNTS_MAX:
            buckets, *codes = np.unravel_index(places, (steps, *shape))
            texts = [
                [labels.setdefault(cells.dictionary.values[code], len(labels)) for code in found]
                for cells, found in zip((outer, inner), codes, strict=True)
            ]
            return Tally(
                step, np.column_stack([buckets, *texts, counts[places]]).ravel().tolist(), not (times % step).all()
            )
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
