"""Quantiles, over numbers and histograms alike: both become counts of buckets, and a number is a bucket of no width."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers
from ripstop.query.measures import Measure, Results, Table, taken
from ripstop.query.sources import Scan

BUCKET = np.dtype([("group", "<i8"), ("low", "<f8"), ("high", "<f8"), ("rounded", "<i8")])  # as the kernels have it


class Quantile(Measure):
    def __init__(self, field: str, percent: str) -> None:
        super().__init__(field)
        self._share = Fraction(percent) / 100

    def table_of(self, values: Numbers, scan: Scan, rows: Numbers) -> Table:
        return {"low": values, "high": values, "count": np.ones(len(rows)), "rounded": np.zeros(len(rows), np.uint8)}

    def reduced(self, table: Table) -> Table:
        distinct, counts = kernels.sum_buckets(
            table["group"].astype(np.int64, copy=False), table["low"], table["high"], table["rounded"], table["count"]
        )
        buckets = np.frombuffer(distinct, BUCKET)
        columns = {name: buckets[name].copy() for name in ("group", "low", "high")}
        return columns | {"rounded": buckets["rounded"].astype(np.uint8), "count": np.frombuffer(counts)}

    def read_off(self, table: Table) -> Results:
        table = taken(table, table["count"] != 0)
        table = taken(table, np.argsort(table["group"]))
        groups, starts = np.unique(table["group"], return_index=True)
        parts = (np.split(table[name], starts[1:]) for name in ("low", "high", "count"))
        return {group: self._estimate(*buckets) for group, *buckets in zip(groups.tolist(), *parts, strict=False)}

    def _estimate(self, lows: Numbers, highs: Numbers, counts: Numbers) -> dict[str, Any]:
        """Take the nearest rank. It lies between where the buckets' low ends put it, and where their high ends do."""
        rank = max(1, math.ceil(self._share * int(counts.sum())))
        if counts.sum() < rank:
            return {}
        low = _ranked(lows, counts, rank)
        high = low if np.array_equal(lows, highs) else _ranked(highs, counts, rank)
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
