"""Quantiles of histograms, explicit and exponential, whose buckets join those of plain numbers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop.otlp.arrays import ColumnArray, Mask, Numbers
from ripstop.query.execute.frames import Frame, concatenated, taken
from ripstop.query.execute.points import NO_GROUP, PairAccumulator, Points, following, previous
from ripstop.query.execute.quantiles import Quantile
from ripstop.query.output.groups import Figure

SCALE_MIN, SCALE_MAX = -20, 30


class HistogramQuantile(PairAccumulator):
    """A cumulative point counts for what it adds to the one before; with none, or after a reset, it counts whole."""

    measured = ("count",)
    details = "scale", "zero_count", "zero_threshold", "positive_offset", "negative_offset"
    lists = "bucket_counts", "explicit_bounds", "positive_counts", "negative_counts"

    def __init__(self, quantile: Quantile) -> None:
        super().__init__()
        self._quantile = quantile

    def compare(self, points: Points, follows: Mask, restarted: Mask, open_groups: Mask) -> None:
        groups = points.numbers["group"]
        counts = points.numbers["count"]
        continues = follows & ~restarted & ~points.numbers["delta"] & (counts >= previous(counts))
        buckets = concatenated([_explicit(points), _zero(points), _exponential(points, 1), _exponential(points, -1)])
        self._credit(buckets, groups, 1)
        self._credit(buckets, following(np.where(continues, groups, NO_GROUP)), -1)

    def _credit(self, buckets: Frame, groups: Numbers, sign: int) -> None:
        """Add each point's buckets to a group, or take them from it."""
        frame = {
            "group": groups.take(buckets["point"]),
            "low": buckets["low"],
            "high": buckets["high"],
            "count": sign * buckets["count"],
            "rounded": np.zeros(len(buckets["point"]), np.uint8),
        }
        self._quantile.add(self._quantile.reduced(taken(frame, (frame["group"] != NO_GROUP) & (frame["count"] != 0))))

    def figures(self, groups: int) -> dict[str, Figure]:
        return self._quantile.figures(groups)


class _Items(NamedTuple):
    """The items of a column of lists, end to end."""

    values: Numbers
    points: Numbers  # the row of each
    places: Numbers  # of each in its list

    @classmethod
    def of(cls, lists: pa.Array) -> "_Items":
        sizes = ColumnArray(pc.list_value_length(lists).fill_null(0)).numbers
        points = np.repeat(np.arange(len(sizes)), sizes)
        starts = sizes.cumsum() - sizes
        return cls(lists.flatten().to_numpy().astype(np.float64), points, np.arange(len(points)) - starts[points])


def _explicit(points: Points) -> Frame:
    counts = _Items.of(points.lists["bucket_counts"])
    bounds = _Items.of(points.lists["explicit_bounds"])
    bounds_of_point = np.bincount(bounds.points, minlength=len(points.numbers["group"]))
    first_bound = bounds_of_point.cumsum() - bounds_of_point
    own_bound = first_bound[counts.points] + counts.places
    bound_count = bounds_of_point[counts.points]
    values = np.append(bounds.values, 0)  # so that there is always one to take
    highs = np.where(counts.places < bound_count, values.take(own_bound, mode="clip"), np.inf)
    # As in Prometheus, a first bucket that ends above zero is taken to start at zero.
    first_lows = np.where((highs >= 0) & (bound_count > 0), 0, -np.inf)
    lows = np.where(counts.places > 0, values.take(own_bound - 1, mode="clip"), first_lows)
    frame = {"point": counts.points, "low": lows, "high": highs, "count": counts.values}
    return taken(frame, (counts.places <= bound_count) & (lows <= highs))


def _zero(points: Points) -> Frame:
    threshold = np.abs(np.nan_to_num(points.numbers["zero_threshold"]))
    counts = points.numbers["zero_count"].astype(np.float64)
    return {"point": np.arange(len(threshold)), "low": -threshold, "high": threshold, "count": counts}


def _exponential(points: Points, sign: int) -> Frame:
    side = "positive" if sign > 0 else "negative"
    counts = _Items.of(points.lists[f"{side}_counts"])
    index = points.numbers[f"{side}_offset"][counts.points] + counts.places
    width = 2.0 ** -points.numbers["scale"].clip(SCALE_MIN, SCALE_MAX)[counts.points]
    with np.errstate(over="ignore"):
        near = np.exp2(index * width)
        far = np.exp2((index + 1) * width)
    low, high = (near, far) if sign > 0 else (-far, -near)
    return {"point": counts.points, "low": low, "high": high, "count": counts.values}
