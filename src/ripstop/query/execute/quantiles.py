"""Quantiles, over numbers and histograms alike: both become counts of buckets, and a number is a bucket of no width."""

import math
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers
from ripstop.query.caller import CALLER
from ripstop.query.execute.accumulators import Accumulator
from ripstop.query.execute.frames import Frame, figure_of, taken
from ripstop.query.fields.lookup import Field
from ripstop.query.output.groups import Figure
from ripstop.query.sources.source import Visit

BUCKET = np.dtype([("group", "<i8"), ("low", "<f8"), ("high", "<f8"), ("rounded", "<i8")])  # as the kernels have it


class Estimate(NamedTuple):
    value: float
    error: float = math.nan  # how far off it can be, unless it is exact


class Quantile(Accumulator):
    def __init__(self, field: Field, percent: str) -> None:
        super().__init__(field)
        self._share = Fraction(percent) / 100

    def frame_of(self, values: Numbers, visit: Visit, rows: Numbers) -> Frame:
        return {"low": values, "high": values, "count": np.ones(len(rows)), "rounded": np.zeros(len(rows), np.uint8)}

    def reduced(self, frame: Frame) -> Frame:
        distinct, counts = kernels.sum_buckets(
            frame["group"].astype(np.int64, copy=False), frame["low"], frame["high"], frame["rounded"], frame["count"]
        )
        buckets = np.frombuffer(distinct, BUCKET)
        columns = {name: buckets[name].copy() for name in ("group", "low", "high")}
        return columns | {"rounded": buckets["rounded"].astype(np.uint8), "count": np.frombuffer(counts)}

    def read_off(self, frame: Frame) -> Frame:
        frame = taken(frame, frame["count"] != 0)
        frame = taken(frame, np.argsort(frame["group"]))
        groups, starts = np.unique(frame["group"], return_index=True)
        estimates = np.zeros((len(groups), len(Estimate._fields)))
        found = np.zeros(len(groups), np.bool_)
        caller = CALLER.get()
        for place, (start, end) in enumerate(pairwise([*starts.tolist(), len(frame["group"])])):
            caller.check()
            if estimate := self._estimate(frame["low"][start:end], frame["high"][start:end], frame["count"][start:end]):
                estimates[place] = estimate
                found[place] = True
        values, errors = estimates.T
        return taken({"group": groups, "value": values, "error": errors}, found)

    def figures(self, groups: int) -> dict[str, Figure]:
        results = self.results()
        errors, present = figure_of(results, "error", groups)
        return {"value": figure_of(results, "value", groups), "error": Figure(errors, present & ~np.isnan(errors))}

    def _estimate(self, lows: Numbers, highs: Numbers, counts: Numbers) -> Estimate | None:
        """Take the nearest rank. It lies between where the buckets' low ends put it, and where their high ends do."""
        rank = max(1, math.ceil(self._share * int(counts.sum())))
        if counts.sum() < rank:
            return None
        low = _ranked(lows, counts, rank)
        high = low if np.array_equal(lows, highs) else _ranked(highs, counts, rank)
        if low == high:
            return Estimate(low)
        if math.isinf(low) or math.isinf(high):
            return Estimate(high if math.isinf(low) else low, math.inf)
        below = counts[highs <= low].sum()
        through = counts[lows < high].sum()
        value = low + (high - low) * float(np.clip((rank - 0.5 - below) / max(1, through - below), 0, 1))
        return Estimate(value, max(value - low, high - value))


def _ranked(ends: Numbers, counts: Numbers, rank: int) -> float:
    """Counts may be negative, where a cumulative histogram's earlier point is taken from its later."""
    distinct, places = np.unique(ends, return_inverse=True)
    return float(distinct[np.argmax(np.bincount(places, counts).cumsum() >= rank)])
