"""What can be read from the buckets of native histograms."""

from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.vectors.histograms import any_bucket, upper_magnitudes
from ripstop.query.vectors.ragged import offsets_of, owners_of, precise_sums
from ripstop.query.vectors.selection import CUSTOM_SCHEMA, Histograms


class Buckets(NamedTuple):
    """The populated buckets of some histograms, zero buckets included, each one's in rising order."""

    owners: Numbers
    lowers: Numbers
    uppers: Numbers
    counts: Numbers
    places: Numbers  # among the histograms' own buckets, after which come their zero buckets

    def offsets(self, histograms: int) -> Numbers:
        return offsets_of(np.bincount(self.owners, minlength=histograms))


def buckets_of(pool: Histograms) -> Buckets:
    owners = owners_of(np.diff(pool.offsets))
    schemas = pool.schemas[owners]
    far = upper_magnitudes(pool.bucket_keys, schemas)
    near = np.maximum(upper_magnitudes(pool.bucket_keys - 1, schemas), np.minimum(far, pool.zero_thresholds[owners]))
    lowers = np.where(pool.bucket_is_negative, -far, near)
    uppers = np.where(pool.bucket_is_negative, -near, far)
    (custom,) = (schemas == CUSTOM_SCHEMA).nonzero()
    custom = custom[np.lexsort((pool.bucket_keys[custom], owners[custom]))]
    uppers[custom] = pool.bucket_keys[custom]
    is_first = np.diff(owners[custom], prepend=-1) != 0
    lowers[custom] = np.where(is_first, -np.inf, np.roll(uppers[custom], 1))
    owners = np.concatenate([owners, np.arange(len(pool.counts))])
    lowers = np.concatenate([lowers, -pool.zero_thresholds])
    uppers = np.concatenate([uppers, pool.zero_thresholds])
    counts = np.concatenate([pool.bucket_counts, pool.zero_counts])
    places = np.flatnonzero(counts)
    places = places[np.lexsort((uppers[places], owners[places]))]
    return Buckets(owners[places], lowers[places], uppers[places], counts[places], places)


def read_histograms(pool: Histograms, parameters: Numbers) -> Numbers:
    """Return each one's quantile, given one row of parameters, or the fraction between the bounds in two rows."""
    is_custom = pool.schemas == CUSTOM_SCHEMA
    buckets = buckets_of(pool)
    is_fraction = len(parameters) == 2
    buckets = _one_sided(pool, buckets, ~is_custom | is_fraction)
    table = np.stack([buckets.lowers, buckets.uppers, buckets.counts])
    found = np.zeros(len(pool.counts))
    offsets = buckets.offsets(len(found))
    parameters = np.ascontiguousarray(parameters)
    kernels.read_native(offsets, table, pool.counts, is_custom, np.isnan(pool.sums), parameters, found)
    return found


def variances(pool: Histograms) -> Numbers:
    """Take each observation to lie in the middle of its bucket."""
    owners, lowers, uppers, counts, _ = buckets_of(pool)
    middles = _middles(lowers, uppers, _is_linear(pool, owners, lowers, uppers))
    distances = middles - (pool.sums / pool.counts)[owners]
    found: Numbers = precise_sums(owners, counts * distances * distances, len(pool.counts)) / pool.counts
    return found


def trimmed(pool: Histograms, bounds: Numbers, keeps_lower: bool) -> Histograms:
    """Keep the observations on one side of each one's bound. If any go, the sum is estimated from the buckets."""
    owners, lowers, uppers, counts, places = _one_sided(pool, buckets_of(pool), pool.schemas != CUSTOM_SCHEMA)
    cuts = bounds[owners]
    is_linear = _is_linear(pool, owners, lowers, uppers)
    is_whole = uppers <= cuts if keeps_lower else lowers >= cuts
    is_cut = (lowers < cuts) & (cuts < uppers)
    if not keeps_lower:
        is_cut &= np.isfinite(lowers) | (cuts >= 0)
    lowers = np.where(np.isinf(lowers) & (uppers > 0) & np.isfinite(uppers), 0, lowers)  # as for quantiles
    cuts = cuts.clip(lowers, uppers)
    below = np.where(is_linear, (cuts - lowers) / (uppers - lowers), np.log2(cuts / lowers) / np.log2(uppers / lowers))
    # An unbounded bucket's observations are taken to lie far out.
    shares = np.where(np.isinf(lowers) | np.isinf(uppers), 0, below if keeps_lower else 1 - below)
    shares[(np.isinf(lowers) & np.isfinite(uppers)) if keeps_lower else (np.isinf(uppers) & np.isfinite(lowers))] = 1
    kept = counts * np.where(is_whole, 1, np.where(is_cut, shares, 0))
    lowers, uppers = (lowers, cuts) if keeps_lower else (cuts, uppers)
    middles = np.where(
        np.isinf(lowers), uppers, np.where(np.isinf(uppers), lowers, _middles(lowers, uppers, is_linear))
    )
    middles[np.isinf(middles) | (kept == 0)] = 0
    count = len(pool.counts)
    has_changed = np.bincount(owners, kept != counts, count) > 0
    every = np.zeros(len(pool.bucket_counts) + count)
    every[places] = kept
    bucket_counts, zero_counts = np.split(every, [len(pool.bucket_counts)])
    return pool._replace(
        counts=np.where(has_changed, precise_sums(owners, kept, count), pool.counts),
        sums=np.where(has_changed, precise_sums(owners, kept * middles, count), pool.sums),
        zero_counts=zero_counts,
        bucket_counts=bucket_counts,
    )


def _one_sided(pool: Histograms, buckets: Buckets, applies: Mask) -> Buckets:
    """End the bucket around zero there, if a histogram has other buckets on only one side."""
    is_populated = pool.bucket_counts != 0
    has_negative = any_bucket(pool, is_populated & pool.bucket_is_negative)
    has_positive = any_bucket(pool, is_populated & ~pool.bucket_is_negative)
    is_around_zero = (buckets.lowers <= 0) & (buckets.uppers >= 0) & applies[buckets.owners]
    return buckets._replace(
        lowers=np.where(is_around_zero & (has_positive & ~has_negative)[buckets.owners], 0, buckets.lowers),
        uppers=np.where(is_around_zero & (has_negative & ~has_positive)[buckets.owners], 0, buckets.uppers),
    )


def _is_linear(pool: Histograms, owners: Numbers, lowers: Numbers, uppers: Numbers) -> Mask:
    """Flag the buckets in which observations are taken to be spread evenly, rather than on a logarithmic scale."""
    is_linear: Mask = (pool.schemas[owners] == CUSTOM_SCHEMA) | ((lowers <= 0) & (uppers >= 0))
    return is_linear


def _middles(lowers: Numbers, uppers: Numbers, is_linear: Mask) -> Numbers:
    geometric: Numbers = np.copysign(np.sqrt(lowers * uppers), uppers)
    return np.asarray(np.where(is_linear, (lowers + uppers) / 2, geometric))
