"""Counts the buckets from which quantiles are read. A number is a bucket of no width."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil, p_double
from cython.cimports.libc.math import isfinite

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.types import U64, Bucket, Bytes, Code, Doubles, Filled, Flag, Indices, Input, Size, Text
from ripstop.kernels.json.write import bits_of, double_of

EXACT_VALUES_MAX = declare(Code, 1024)  # distinct ones in a group; past that, they share buckets
ROUNDED_BITS = declare(cython.const[U64], 0x1FFFFFFFFFFF)  # which leaves 128 buckets to each doubling


@cfunc
@inline
@nogil
def is_number(bucket: Bucket) -> Flag:
    return bucket.low == bucket.high and isfinite(bucket.low)


@cfunc
@inline
@nogil
def number_of(bucket: Bucket, known: Interner) -> Size:
    return known.add(Text(cast(Bytes, address(bucket)), cython.sizeof(Bucket)))


def sum_buckets(
    groups: Indices, lows: Doubles, highs: Doubles, rounded: Input, counts: Doubles
) -> tuple[Filled, Filled]:
    """Return the distinct Buckets, and the sum of each one's counts.

    Whether a group's numbers are rounded depends only on all of them, never on the order in which they came.
    """
    rows = groups.shape[0]
    if not rows == lows.shape[0] == highs.shape[0] == rounded.shape[0] == counts.shape[0]:
        raise IndexError("the columns differ in length")
    last: Size = 0
    for row in range(rows):
        if groups[row] < 0:
            raise IndexError("groups are numbered from zero")
        last = max(last, groups[row])
    varieties, numbers, distinct, sums = Buffer(8 * last + 8), Interner(), Interner(), Buffer()
    varieties.put_zeros(8 * last + 8)
    variety = cast(cython.p_longlong, varieties.data)
    with nogil:
        for row in range(rows):
            bucket = Bucket(groups[row], lows[row] + 0.0, highs[row] + 0.0, 0)  # adding zero turns -0.0 into 0.0
            if rounded[row]:
                variety[bucket.group] = EXACT_VALUES_MAX + 1
            elif variety[bucket.group] <= EXACT_VALUES_MAX and is_number(bucket):
                known = numbers.count
                variety[bucket.group] += number_of(bucket, numbers) == known
        for row in range(rows):
            bucket = Bucket(groups[row], lows[row] + 0.0, highs[row] + 0.0, rounded[row])
            if variety[bucket.group] > EXACT_VALUES_MAX and is_number(bucket) and bucket.low != 0:
                near, far = (
                    double_of(bits_of(bucket.low) & ~ROUNDED_BITS),
                    double_of(bits_of(bucket.low) | ROUNDED_BITS),
                )
                bucket = Bucket(bucket.group, min(near, far), max(near, far), 1)
            place = number_of(bucket, distinct)
            sums.put_zeros(8 * distinct.count - sums.size)
            if 8 * place < sums.size:
                cast(p_double, sums.data)[place] += counts[row]
    sums.overflowed |= numbers.texts.overflowed
    return distinct.texts, sums
