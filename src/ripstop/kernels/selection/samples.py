"""Makes one sorted series of the slices of samples that blocks gave."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil, p_double, p_longlong
from cython.cimports.libc.math import isnan
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memcpy

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import I64, Filled, Flag, Indices, Size, Void
from ripstop.kernels.selection.types import (
    LooseSample,
    LooseSampleRef,
    SampleColumnsRef,
    SampleSliceRef,
)

NS_IN_MS = declare(cython.const[I64], 1_000_000)


@cfunc
@nogil
@cython.exceptval(check=False)
def order_of_samples(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    """Order by time, start and value. A NaN is below any number."""
    one = cast(LooseSampleRef, left)
    other = cast(LooseSampleRef, right)
    if one.time != other.time:
        return -1 if one.time < other.time else 1
    if one.start != other.start:
        return -1 if one.start < other.start else 1
    if isnan(one.value) or isnan(other.value):
        return (isnan(other.value) != 0) - (isnan(one.value) != 0)
    return (one.value > other.value) - (one.value < other.value)


@final
@cclass
class SliceJoiner:
    """Writes series end to end, each at strictly rising milliseconds. With `keeps_ns`, it only joins the slices."""

    keeps_ns: Flag
    count: Size
    times: Buffer
    values: Buffer
    starts: Buffer
    rows: Buffer
    has_starts: Flag
    has_rows: Flag
    loose: Buffer

    def __init__(self, capacity: Size, keeps_ns: Flag, has_starts: Flag, has_rows: Flag) -> None:
        self.keeps_ns = keeps_ns
        self.has_starts = has_starts
        self.has_rows = has_rows
        self.times = Buffer(8 * capacity, 8 * capacity)
        self.values = Buffer(8 * capacity, 8 * capacity)
        self.starts = Buffer(8 * capacity if has_starts else 0, 8 * capacity)
        self.rows = Buffer(8 * capacity if has_rows else 0, 8 * capacity)
        self.loose = Buffer()

    @cfunc
    def columns(self) -> tuple[Filled, Filled, Filled, Filled]:
        self.loose.check()
        self.times.size = self.values.size = 8 * self.count
        self.starts.size = 8 * self.count if self.has_starts else 0
        self.rows.size = 8 * self.count if self.has_rows else 0
        return self.times, self.values, self.starts if self.has_starts else None, self.rows if self.has_rows else None

    @cfunc
    @nogil
    def put_series(self, blocks: SampleColumnsRef, slices: SampleSliceRef, count: Size) -> Void:
        began = self.count
        is_sorted: Flag = True
        for place in range(count):
            is_sorted &= self.put_slice(blocks + slices[place].block, slices + place, self.count > began)
        if not (is_sorted or self.keeps_ns):
            self.count = began
            self.put_sorted(blocks, slices, count)

    @cfunc
    @inline
    @nogil
    def put_slice(self, block: SampleColumnsRef, slice_: SampleSliceRef, follows: Flag) -> Flag:
        """Copy the samples, and return whether each is later than the one before."""
        count: Size = slice_.end - slice_.first
        given = block.times + slice_.first
        times = cast(p_longlong, self.times.data) + self.count
        rises: Flag = True
        if self.keeps_ns:
            memcpy(times, given, 8 * count)
        else:
            last: I64 = times[-1] if follows else -1
            for place in range(count):
                time: I64 = cast(cython.ulonglong, given[place]) // NS_IN_MS
                rises &= time > last
                times[place] = time
                last = time
        memcpy(self.values.data + 8 * self.count, block.values + slice_.first, 8 * count)
        if self.has_starts or self.has_rows:
            for place in range(count):
                self.put_details(self.count + place, sample_at(block, slice_.first + place))
        self.count += count
        return rises

    @cfunc
    @inline
    @nogil
    def put_details(self, place: Size, sample: LooseSample) -> Void:
        if self.has_starts:
            is_as_given: Flag = self.keeps_ns or sample.start < 0
            cast(p_longlong, self.starts.data)[place] = sample.start if is_as_given else sample.start // NS_IN_MS
        if self.has_rows:
            cast(p_longlong, self.rows.data)[place] = sample.row

    @cfunc
    @nogil
    def put_sorted(self, blocks: SampleColumnsRef, slices: SampleSliceRef, count: Size) -> Void:
        """Of a sample that was sent twice, keep the greater. In one millisecond the later wins, but deltas add up."""
        self.loose.size = 0
        for place in range(count):
            for row in range(slices[place].first, slices[place].end):
                sample = sample_at(blocks + slices[place].block, row)
                self.loose.put(address(sample), cython.sizeof(LooseSample))
        samples = cast(LooseSampleRef, self.loose.data)
        total = self.loose.size // cython.sizeof(LooseSample)
        qsort(samples, total, cython.sizeof(LooseSample), order_of_samples)
        last = LooseSample(-NS_IN_MS, -1, 0, -1)
        for place in range(total):
            sample = samples[place]
            if (
                place + 1 < total
                and sample.time == samples[place + 1].time
                and sample.start == samples[place + 1].start
            ):
                continue
            if sample.time // NS_IN_MS == last.time // NS_IN_MS:
                self.count -= 1
                if is_plain_delta(sample) and is_plain_delta(last):
                    sample.value += last.value
                    sample.start = min(sample.start, last.start)
            cast(p_longlong, self.times.data)[self.count] = sample.time // NS_IN_MS
            cast(p_double, self.values.data)[self.count] = sample.value
            self.put_details(self.count, sample)
            self.count += 1
            last = sample


@cfunc
@inline
@nogil
def sample_at(block: SampleColumnsRef, place: Size) -> LooseSample:
    start = -1 if block.starts == cython.NULL else block.starts[place]
    row = -1 if block.rows == cython.NULL else block.rows[place]
    return LooseSample(block.times[place], start, block.values[place], row)


@cfunc
@inline
@nogil
def is_plain_delta(sample: LooseSample) -> Flag:
    return sample.start >= 0 and sample.row < 0 and not isnan(sample.value)


@cfunc
def check_offsets(offsets: Indices, total: Size) -> object:
    """Raise unless they cut this many samples into slices."""
    rise: Flag = offsets.shape[0] > 0 and offsets[0] == 0 and offsets[offsets.shape[0] - 1] == total
    for place in range(1, offsets.shape[0]):
        rise &= offsets[place] >= offsets[place - 1]
    if not rise:
        raise IndexError("the offsets do not fit the samples")
    return None


def latest_samples(offsets: Indices, times: Indices) -> tuple[Filled, Filled]:
    """Return new offsets for only those samples that are in the last millisecond of their slice, and their places."""
    check_offsets(offsets, times.shape[0])
    kept_offsets = Buffer(8 * offsets.shape[0])
    places = Buffer(8 * offsets.shape[0])
    kept_offsets.put_u64(0)
    with nogil:
        for number in range(offsets.shape[0] - 1):
            latest: I64 = 0
            for place in range(offsets[number], offsets[number + 1]):
                latest = max(latest, times[place])
            earliest = latest - latest % NS_IN_MS
            for place in range(offsets[number], offsets[number + 1]):
                if times[place] >= earliest:
                    places.put_u64(place)
            kept_offsets.put_u64(places.size // 8)
    return kept_offsets, places
