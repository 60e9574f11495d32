"""Quantiles, over numbers and histograms alike: both become counts of buckets, and a number is a bucket of no width."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.query.measures import Measure, Results, Table, summed, taken
from ripstop.query.sources import Scan

EXACT_VALUES_MAX = 1024  # distinct ones in a group; past that, they share buckets
ROUNDED_BITS = np.uint64(2**45 - 1)  # which leaves 128 buckets to each doubling


class Quantile(Measure):
    def __init__(self, field: str, percent: str) -> None:
        super().__init__(field)
        self._share = Fraction(percent) / 100

    def table_of(self, values: Numbers, scan: Scan, rows: Numbers) -> Table:
        return {"low": values, "high": values, "count": np.ones(len(rows)), "rounded": np.zeros(len(rows), np.bool_)}

    def reduced(self, table: Table) -> Table:
        """Whether a group is rounded depends only on all its values, never on the order in which they came."""
        table = summed(table, "group", "low", "high", "rounded")
        groups, exact = table["group"], (table["low"] == table["high"]) & np.isfinite(table["low"])
        crowded = (np.bincount(groups, exact) > EXACT_VALUES_MAX) | (np.bincount(groups, table["rounded"]) > 0)
        rounding = exact & crowded.take(groups) & (table["low"] != 0)
        if not rounding.any():
            return table
        bits = table["low"][rounding].view(np.uint64)
        ends = (bits & ~ROUNDED_BITS).view(np.float64), (bits | ROUNDED_BITS).view(np.float64)
        table["low"][rounding], table["high"][rounding] = np.minimum(*ends), np.maximum(*ends)
        return summed(table | {"rounded": table["rounded"] | rounding}, "group", "low", "high", "rounded")

    def read_off(self, table: Table) -> Results:
        table = taken(table, table["count"] != 0)
        groups, starts = np.unique(table["group"], return_index=True)
        parts = (np.split(table[name], starts[1:]) for name in ("low", "high", "count"))
        return {group: self._estimate(*buckets) for group, *buckets in zip(groups.tolist(), *parts, strict=False)}

    def _estimate(self, lows: Numbers, highs: Numbers, counts: Numbers) -> dict[str, Any]:
        """Take the nearest rank. It lies between where the buckets' low ends put it, and where their high ends do."""
        rank = max(1, math.ceil(self._share * int(counts.sum())))
        if counts.sum() < rank:
            return {}
        low, high = (_ranked(ends, counts, rank) for ends in (lows, highs))
        if low == high:
            return {"value": low}
        if math.isinf(low) or math.isinf(high):
            return {"value": high if math.isinf(low) else low, "error": math.inf}
        below, through = counts[highs <= low].sum(), counts[lows < high].sum()
        value = low + (high - low) * float(np.clip((rank - 0.5 - below) / max(1, through - below), 0, 1))
        return {"value": value, "error": max(value - low, high - value)}


def _ranked(ends: Numbers, counts: Numbers, rank: int) -> float:
    """Counts may be negative, where a cumulative histogram's earlier point is taken from its later."""
    distinct, places = np.unique(ends, return_inverse=True)
    return float(distinct[np.argmax(np.bincount(places, counts).cumsum() >= rank)])
