"""Turns a native histogram, which both versions of remote write encode alike, into an OTLP point."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, nogil

from ripstop import limits
from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.protobuf import (
    BROKEN,
    SIZED,
    VARINT,
    WIDE,
    advance,
    enter,
    find_field,
    open_field,
    payload,
    put_number,
    put_sized,
    read_value,
    zigzag,
)
from ripstop.kernels.base.types import F64, I64, U64, Code, CursorRef, Flag, Size, Text, Void
from ripstop.kernels.json.write import double_of
from ripstop.kernels.otlp.schema import KEY_FIELD, VALUE_FIELD
from ripstop.kernels.prometheus.sample_writer import (
    EXEMPLAR_ATTRIBUTES_FIELD,
    EXPONENTIAL_HISTOGRAM_FIELD,
    HISTOGRAM_FIELD,
    NO_RECORDED_VALUE,
    SAMPLES_SCOPE,
    STALE_BITS,
    SampleWriter,
)

NATIVE_BUCKETS_MAX = declare(Size, limits.NATIVE_BUCKETS_MAX)
CUSTOM_BUCKETS_SCHEMA = declare(Code, -53)
RESET_HINT_YES = declare(Code, 1)
RESET_HINT_GAUGE = declare(Code, 3)

# The fields of Prometheus's Histogram. Those of each sign are its spans, its deltas and its float counts, in a row.
NATIVE_COUNT = declare(Code, 1)
NATIVE_FLOAT_COUNT = declare(Code, 2)
NATIVE_SUM = declare(Code, 3)
NATIVE_SCHEMA = declare(Code, 4)
NATIVE_ZERO_THRESHOLD = declare(Code, 5)
NATIVE_ZERO_COUNT = declare(Code, 6)
NATIVE_FLOAT_ZERO_COUNT = declare(Code, 7)
NATIVE_NEGATIVE_SPANS = declare(Code, 8)
NATIVE_POSITIVE_SPANS = declare(Code, 11)
NATIVE_RESET_HINT = declare(Code, 14)
NATIVE_TIME = declare(Code, 15)
NATIVE_BOUNDS = declare(Code, 16)
NATIVE_START = declare(Code, 17)
NATIVE_SPAN_OFFSET = declare(Code, 1)
NATIVE_SPAN_LENGTH = declare(Code, 2)

# The fields of OTLP's two kinds of point, and of the values in which exact counts are kept.
POINT_COUNT_FIELD = declare(Code, 4)
POINT_SUM_FIELD = declare(Code, 5)
POINT_FLAGS_FIELD = declare(Code, 10)
EXPLICIT_COUNTS_FIELD = declare(Code, 6)
EXPLICIT_BOUNDS_FIELD = declare(Code, 7)
EXPLICIT_EXEMPLARS_FIELD = declare(Code, 8)
EXPLICIT_ATTRIBUTES_FIELD = declare(Code, 9)
EXPONENTIAL_ATTRIBUTES_FIELD = declare(Code, 1)
EXPONENTIAL_SCALE_FIELD = declare(Code, 6)
EXPONENTIAL_ZERO_COUNT_FIELD = declare(Code, 7)
EXPONENTIAL_POSITIVE_FIELD = declare(Code, 8)
EXPONENTIAL_NEGATIVE_FIELD = declare(Code, 9)
EXPONENTIAL_EXEMPLARS_FIELD = declare(Code, 11)
EXPONENTIAL_THRESHOLD_FIELD = declare(Code, 14)
BUCKETS_OFFSET_FIELD = declare(Code, 1)
BUCKETS_COUNTS_FIELD = declare(Code, 2)
ANY_DOUBLE_FIELD = declare(Code, 4)
ANY_ARRAY_FIELD = declare(Code, 5)
ARRAY_ITEMS_FIELD = declare(Code, 1)


@cfunc
@nogil
def signed_of(zigzagged: U64) -> I64:
    return cast(I64, zigzagged >> 1) ^ -cast(I64, zigzagged & 1)


@cfunc
@nogil
def append_numbers(numbers: Buffer, field: CursorRef, wire: cython.int) -> Flag:
    """Add a repeated field's numbers, packed or not, as 64 bits each. Return False if it is malformed."""
    if field.kind == wire:
        numbers.put_u64(field.value)
        return True
    packed = enter(payload(field))
    packed.kind = wire
    while field.kind == SIZED and packed.at < packed.limit:
        if not read_value(address(packed)):
            return False
        numbers.put_u64(packed.value)
    return field.kind == SIZED


@cfunc
@nogil
def number_at(numbers: Buffer, place: Size) -> U64:
    return cast(cython.p_ulonglong, numbers.data)[place]


@final
@cclass
class NativeBuckets:
    """The buckets of one sign. Counts are integers, or in a float histogram the bits of doubles."""

    spans_field: cython.int
    sparse: Buffer
    dense: Buffer
    first: I64  # the index of the first of `dense`

    def __init__(self, spans_field: cython.int) -> None:
        self.spans_field = spans_field
        self.sparse = Buffer(64, 8 * NATIVE_BUCKETS_MAX)
        self.dense = Buffer()

    @cfunc
    @nogil
    def read(self, histogram: Text, is_float: Flag) -> Flag:
        """Fill `dense`, and return whether the spans and counts are valid."""
        self.sparse.size = 0
        self.sparse.overflowed = False
        counts_field = self.spans_field + (2 if is_float else 1)
        cursor = enter(histogram)
        while advance(field := address(cursor)):
            if cursor.number == counts_field and not append_numbers(self.sparse, field, WIDE if is_float else VARINT):
                return False
        counts = cast(cython.p_ulonglong, self.sparse.data)
        count: U64 = 0
        for place in range(self.sparse.size // 8):
            if not is_float:
                count += signed_of(counts[place])
                counts[place] = count
            if cast(I64, count) < 0 or (is_float and double_of(counts[place]) < 0):
                return False
        return not self.sparse.overflowed and self.spread(histogram)

    @cfunc
    @nogil
    def spread(self, histogram: Text) -> Flag:
        """Lay the counts out as the spans say, with zeros between."""
        self.dense.size = 0
        self.first = 0
        used: Size = 0
        index: I64 = 0
        cursor = enter(histogram)
        while advance(address(cursor)):
            if cursor.number != self.spans_field:
                continue
            span = payload(address(cursor))
            offset: I64 = cast(cython.int, signed_of(find_field(span, NATIVE_SPAN_OFFSET).value))
            length: Size = cast(cython.uint, find_field(span, NATIVE_SPAN_LENGTH).value)
            index += offset
            if not used:
                self.first = index
            if (used and offset < 0) or used + 8 * length > self.sparse.size:
                return False
            if length:
                if index + length - self.first > NATIVE_BUCKETS_MAX or not -(1 << 30) < index < 1 << 30:
                    return False
                self.dense.put_zeros(8 * (index - self.first) - self.dense.size)
                self.dense.put(self.sparse.data + used, 8 * length)
            used += 8 * length
            index += length
        return used == self.sparse.size and not self.dense.overflowed

    @cfunc
    @nogil
    def count_at(self, index: I64) -> U64:
        place = index - self.first
        return number_at(self.dense, place) if 0 <= place < self.dense.size // 8 else 0


@final
@cclass
class NativeHistograms:
    """Writes the native histograms of a SampleWriter's series."""

    writer: SampleWriter
    out: Buffer
    fields: U64[18]  # those that are single numbers, by their number
    is_float: Flag
    rounded: Flag  # whether a count of this histogram is not whole
    negative: NativeBuckets
    positive: NativeBuckets
    bounds: Buffer

    def __init__(self, writer: SampleWriter) -> None:
        self.writer = writer
        self.out = writer.out
        self.negative = NativeBuckets(NATIVE_NEGATIVE_SPANS)
        self.positive = NativeBuckets(NATIVE_POSITIVE_SPANS)
        self.bounds = Buffer(64, 8 * NATIVE_BUCKETS_MAX)

    @cfunc
    @nogil
    def put(self, histogram: Text) -> Flag:
        """Write one, or count it as refused. Return False if it is not protobuf."""
        if not self.read_fields(histogram):
            return False
        time_ms: I64 = self.fields[NATIVE_TIME]
        if not self.writer.admits(time_ms):
            return True
        schema = signed_of(self.fields[NATIVE_SCHEMA])
        is_custom: Flag = schema == CUSTOM_BUCKETS_SCHEMA
        if not (is_custom or -4 <= schema <= 8):
            self.writer.refuse(b"a histogram's schema is not -53, or from -4 to 8")
        elif not (self.negative.read(histogram, self.is_float) and self.positive.read(histogram, self.is_float)):
            self.writer.refuse(b"a histogram's counts are negative, too many, or do not match its spans")
        elif is_custom and not self.fits_bounds():
            self.writer.refuse(b"a histogram's custom bounds do not ascend, or do not match its buckets")
        else:
            self.put_point(time_ms, is_custom)
        return True

    @cfunc
    @nogil
    def read_fields(self, histogram: Text) -> Flag:
        for number in range(NATIVE_START + 1):
            self.fields[number] = 0
        self.is_float = False
        self.bounds.size = 0
        self.bounds.overflowed = False
        cursor = enter(histogram)
        while advance(address(cursor)):
            if cursor.number == NATIVE_BOUNDS and not append_numbers(self.bounds, address(cursor), WIDE):
                return False
            if cursor.number <= NATIVE_START and cursor.kind != SIZED:
                self.fields[cursor.number] = cursor.value
            self.is_float |= cursor.number == NATIVE_FLOAT_COUNT
        return cursor.kind != BROKEN

    @cfunc
    @nogil
    def fits_bounds(self) -> Flag:
        bounds = self.bounds.size // 8
        for place in range(1, bounds):
            if not double_of(number_at(self.bounds, place - 1)) < double_of(number_at(self.bounds, place)):
                return False
        if self.bounds.overflowed or self.negative.dense.size:
            return False
        buckets = self.positive.dense.size // 8
        return buckets == 0 or 0 <= self.positive.first <= bounds + 1 - buckets

    @cfunc
    @nogil
    def put_point(self, time_ms: I64, is_custom: Flag) -> Void:
        hint = self.fields[NATIVE_RESET_HINT]
        start_ms: I64 = self.fields[NATIVE_START]
        if hint == RESET_HINT_YES and not start_ms:
            start_ms = time_ms - 1  # in OTLP, a start after the point before is a reset
        kind = HISTOGRAM_FIELD if is_custom else EXPONENTIAL_HISTOGRAM_FIELD
        self.writer.enter_metric(SAMPLES_SCOPE, kind, hint != RESET_HINT_GAUGE)
        start = self.writer.open_point(time_ms, start_ms)
        attributes_field = EXPLICIT_ATTRIBUTES_FIELD if is_custom else EXPONENTIAL_ATTRIBUTES_FIELD
        self.writer.labels.put_attributes(self.out, attributes_field)
        if self.fields[NATIVE_SUM] == STALE_BITS:
            put_number(self.out, POINT_FLAGS_FIELD, VARINT, NO_RECORDED_VALUE)
        else:
            self.rounded = False
            count = self.fields[NATIVE_FLOAT_COUNT if self.is_float else NATIVE_COUNT]
            put_number(self.out, POINT_COUNT_FIELD, WIDE, self.whole(count))
            put_number(self.out, POINT_SUM_FIELD, WIDE, self.fields[NATIVE_SUM])
            if is_custom:
                self.put_custom_buckets()
            else:
                self.put_exponential_buckets()
            if self.rounded:
                self.put_exact_counts(is_custom)
        self.out.close_length(start)
        self.writer.histograms += 1

    @cfunc
    @nogil
    def whole(self, count: U64) -> U64:
        """Return a count as the integer that OTLP needs, and note if that rounded it."""
        if not self.is_float:
            return count
        exact: F64 = double_of(count)
        nearest: U64 = cast(U64, exact + 0.5) if 0 <= exact < 1e19 else 0
        self.rounded |= cast(F64, nearest) != exact
        return nearest

    @cfunc
    @nogil
    def put_custom_buckets(self) -> Void:
        start = open_field(self.out, EXPLICIT_COUNTS_FIELD)
        for index in range(self.bounds.size // 8 + 1):
            self.out.put_u64(self.whole(self.positive.count_at(index)))
        self.out.close_length(start)
        if self.bounds.size:
            put_sized(self.out, EXPLICIT_BOUNDS_FIELD, self.bounds.since(0))

    @cfunc
    @nogil
    def put_exponential_buckets(self) -> Void:
        put_number(self.out, EXPONENTIAL_SCALE_FIELD, VARINT, self.fields[NATIVE_SCHEMA])
        zero_count = self.fields[NATIVE_FLOAT_ZERO_COUNT if self.is_float else NATIVE_ZERO_COUNT]
        put_number(self.out, EXPONENTIAL_ZERO_COUNT_FIELD, WIDE, self.whole(zero_count))
        self.put_side(EXPONENTIAL_POSITIVE_FIELD, self.positive)
        self.put_side(EXPONENTIAL_NEGATIVE_FIELD, self.negative)
        put_number(self.out, EXPONENTIAL_THRESHOLD_FIELD, WIDE, self.fields[NATIVE_ZERO_THRESHOLD])

    @cfunc
    @nogil
    def put_side(self, number: cython.int, side: NativeBuckets) -> Void:
        if not side.dense.size:
            return
        start = open_field(self.out, number)
        # Prometheus numbers a bucket by its upper bound, and OTLP by its lower.
        put_number(self.out, BUCKETS_OFFSET_FIELD, VARINT, zigzag(side.first - 1))
        counts_start = open_field(self.out, BUCKETS_COUNTS_FIELD)
        for place in range(side.dense.size // 8):
            self.out.put_varint(self.whole(number_at(side.dense, place)))
        self.out.close_length(counts_start)
        self.out.close_length(start)

    @cfunc
    @nogil
    def put_exact_counts(self, is_custom: Flag) -> Void:
        """Keep the counts as doubles, in an exemplar with no time: an attribute of the point would split its series."""
        exemplar_start = open_field(self.out, EXPLICIT_EXEMPLARS_FIELD if is_custom else EXPONENTIAL_EXEMPLARS_FIELD)
        attribute_start = open_field(self.out, EXEMPLAR_ATTRIBUTES_FIELD)
        put_sized(self.out, KEY_FIELD, ascii_text(b"prometheus.counts"))
        value_start = open_field(self.out, VALUE_FIELD)
        array_start = open_field(self.out, ANY_ARRAY_FIELD)
        self.put_exact(self.fields[NATIVE_FLOAT_COUNT])
        self.put_exact(self.fields[NATIVE_FLOAT_ZERO_COUNT])
        for place in range(self.negative.dense.size // 8):
            self.put_exact(number_at(self.negative.dense, place))
        first: I64 = 0 if is_custom else self.positive.first
        buckets = self.bounds.size // 8 + 1 if is_custom else self.positive.dense.size // 8
        for place in range(buckets):
            self.put_exact(self.positive.count_at(first + place))
        self.out.close_length(array_start)
        self.out.close_length(value_start)
        self.out.close_length(attribute_start)
        self.out.close_length(exemplar_start)

    @cfunc
    @nogil
    def put_exact(self, bits: U64) -> Void:
        start = open_field(self.out, ARRAY_ITEMS_FIELD)
        put_number(self.out, ANY_DOUBLE_FIELD, WIDE, bits)
        self.out.close_length(start)
