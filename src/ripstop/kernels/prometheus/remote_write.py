"""Reads Prometheus's remote write, versions 1 and 2, once it is out of its snappy."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import Buffer, ascii_text, load_u64, text_of
from ripstop.kernels.base.protobuf import (
    BROKEN,
    SIZED,
    VARINT,
    WIDE,
    advance,
    enter,
    field_text,
    find_field,
    payload,
    read_varint,
)
from ripstop.kernels.base.types import I64, U64, Bytes, Code, CursorRef, Flag, Input, Size, Text, Void
from ripstop.kernels.base.utf8 import HIGH_BITS, is_ascii
from ripstop.kernels.prometheus.label_set import LabelSet
from ripstop.kernels.prometheus.native_histograms import NativeHistograms
from ripstop.kernels.prometheus.sample_writer import UNKNOWN_TYPE, SampleWriter

# The fields of version 1's messages, of version 2's, and of those that they share.
V1_SERIES = declare(Code, 1)
V1_METADATA = declare(Code, 3)
V1_EXEMPLARS = declare(Code, 3)
V1_LABEL_NAME = declare(Code, 1)
V1_LABEL_VALUE = declare(Code, 2)
V1_FAMILY = declare(Code, 2)
V1_HELP = declare(Code, 4)
V1_UNIT = declare(Code, 5)
V2_SYMBOLS = declare(Code, 4)
V2_SERIES = declare(Code, 5)
V2_EXEMPLARS = declare(Code, 4)
V2_METADATA = declare(Code, 5)
V2_HELP = declare(Code, 3)
V2_UNIT = declare(Code, 4)
WRITE_LABELS = declare(Code, 1)  # of a series or an exemplar
WRITE_SAMPLES = declare(Code, 2)
WRITE_LAST_POINTS = declare(Code, 4)  # fields 3 and 4 are exemplars and histograms, in an order that differs
WRITE_METRIC_TYPE = declare(Code, 1)
WRITE_SAMPLE_VALUE = declare(Code, 1)
WRITE_SAMPLE_TIME = declare(Code, 2)
WRITE_SAMPLE_START = declare(Code, 3)
WRITE_EXEMPLAR_VALUE = declare(Code, 2)
WRITE_EXEMPLAR_TIME = declare(Code, 3)


@cfunc
@inline
@nogil
def add_plain_labels(at: Bytes, limit: Bytes, labels: LabelSet) -> Bytes:
    """Add version 1's labels for as long as they are short and ASCII, as nearly all are, and return where they end.

    Then their tags and lengths are ASCII too, and each is one byte.
    """
    while limit - at > 4 and at[0] == WRITE_LABELS << 3 | SIZED and at[2] == V1_LABEL_NAME << 3 | SIZED:
        size: Size = at[1] + 2
        name = Text(at + 4, at[3])
        value_size = size - name.size - 6
        if size > limit - at or name.size == 0 or value_size <= 0 or not is_ascii(Text(at, size)):
            break
        value_tag = name.start + name.size
        if value_tag[0] != V1_LABEL_VALUE << 3 | SIZED or value_tag[1] != value_size:
            break
        labels.add_valid(name, Text(value_tag + 2, value_size))
        at += size
    return at


@cfunc
@inline
@nogil
def plain_sample_time(sample: Text) -> I64:
    """Return the time of a sample that is just a value and a time of six bytes (1971 to 2109), or else 0."""
    at = sample.start
    if sample.size != 16 or at[0] != WRITE_SAMPLE_VALUE << 3 | WIDE or at[9] != WRITE_SAMPLE_TIME << 3 | VARINT:
        return 0
    digits = load_u64(at + 8) >> 16
    if digits & HIGH_BITS != HIGH_BITS >> 24:
        return 0
    time_ms: U64 = 0
    for place in range(6):
        time_ms |= (digits >> 8 * place & 127) << 7 * place
    return time_ms


@final
@cclass
class RemoteWriteReader:
    """Passes a request to a SampleWriter. A method returns False once it has noted what was `expected`, and where."""

    writer: SampleWriter
    histograms: NativeHistograms
    version: cython.int
    symbols: Buffer  # a Text for each
    expected: cython.p_const_char
    failed_at: Bytes

    def __init__(self, writer: SampleWriter, version: cython.int) -> None:
        self.writer = writer
        self.histograms = NativeHistograms(writer)
        self.version = version
        self.symbols = Buffer(64, writer.out.limit)

    @cfunc
    @nogil
    def fail(self, expected: cython.p_const_char, at: Bytes) -> Flag:
        self.expected = expected
        self.failed_at = at
        return False

    @cfunc
    @nogil
    def read_request(self, request: Text) -> Flag:
        if self.version == 2:
            self.read_symbols(request)
            self.writer.out.overflowed |= self.symbols.overflowed
        series_field = V1_SERIES if self.version == 1 else V2_SERIES
        has_known_field: Flag = self.symbols.size > 0
        cursor = enter(request)
        while advance(address(cursor)) and not self.writer.out.overflowed:
            is_metadata: Flag = self.version == 1 and cursor.number == V1_METADATA
            if cursor.number != series_field and not is_metadata:
                continue
            has_known_field = True
            if cursor.kind != SIZED:
                return self.fail(b"a message", cursor.tag)
            if is_metadata:
                self.read_family_metadata(payload(address(cursor)))
            elif not self.read_series(payload(address(cursor))):
                return False
        if cursor.kind == BROKEN:
            return self.fail(b"a field", cursor.tag)
        if request.size and not has_known_field and not self.writer.out.overflowed:
            return self.fail(b"series, of the version that the Content-Type names,", request.start)
        return True

    @cfunc
    @nogil
    def read_symbols(self, request: Text) -> Void:
        cursor = enter(request)
        while advance(address(cursor)):
            if cursor.number == V2_SYMBOLS and cursor.kind == SIZED:
                symbol = payload(address(cursor))
                self.symbols.put(address(symbol), cython.sizeof(Text))

    @cfunc
    @inline
    @nogil
    def symbol(self, reference: U64, labels: LabelSet) -> Text:
        """Look a symbol up. If there is none such, the labels that needed it are not valid."""
        if reference < self.symbols.size // cython.sizeof(Text):
            return cast(cython.pointer[Text], self.symbols.data)[reference]
        labels.fault = b"it refers to a symbol that the request does not have"
        return ascii_text(b"")

    @cfunc
    @inline
    @nogil
    def read_series(self, series: Text) -> Flag:
        points = declare(Text)
        if not self.read_labels(series, self.writer.labels, address(points)):
            return False
        if self.version == 2:
            self.read_series_metadata(field_text(series, V2_METADATA))
        self.writer.begin_series()
        exemplars_field = V1_EXEMPLARS if self.version == 1 else V2_EXEMPLARS
        cursor = enter(points)
        while advance(field := address(cursor)):
            if not WRITE_SAMPLES <= cursor.number <= WRITE_LAST_POINTS:
                continue
            if cursor.kind != SIZED:
                sound: Flag = False
            elif cursor.number == WRITE_SAMPLES:
                sound = self.read_sample(payload(field))
            elif cursor.number == exemplars_field:
                sound = self.read_exemplar(payload(field))
            else:
                sound = self.histograms.put(payload(field))
            if not sound:
                return self.fail(b"a sample, a histogram or an exemplar", cursor.tag)
        return True

    @cfunc
    @inline
    @nogil
    def read_labels(self, message: Text, labels: LabelSet, rest: cython.pointer[Text]) -> Flag:
        """Read the labels of a series or an exemplar. `rest` is set to the message from its first other field on."""
        labels.clear()
        rest[0] = Text(message.start, 0)
        name = Text(cython.NULL, 0)  # in version 2, one that waits for its value
        cursor = enter(message)
        if self.version == 1:
            cursor.at = add_plain_labels(cursor.at, cursor.limit, labels)
        while advance(field := address(cursor)):
            if cursor.number != WRITE_LABELS:
                if not rest.size:
                    rest[0] = Text(cursor.tag, cursor.limit - cursor.tag)
            elif self.version == 1:
                if cursor.kind != SIZED or not self.read_label(payload(field), labels):
                    return self.fail(b"a label", cursor.tag)
            elif not self.read_references(field, labels, address(name)):
                return self.fail(b"references to symbols", cursor.tag)
        if name.start:
            labels.fault = b"a label has a name and no value"
        return cursor.kind != BROKEN or self.fail(b"a field", cursor.tag)

    @cfunc
    @inline
    @nogil
    def read_label(self, label: Text, labels: LabelSet) -> Flag:
        name = value = Text(label.start, 0)
        cursor = enter(label)
        while advance(field := address(cursor)):
            if cursor.number <= V1_LABEL_VALUE and cursor.kind != SIZED:
                return False
            if cursor.number == V1_LABEL_NAME:
                name = payload(field)
            elif cursor.number == V1_LABEL_VALUE:
                value = payload(field)
        labels.add(name, value)
        return cursor.kind != BROKEN

    @cfunc
    @inline
    @nogil
    def read_references(self, field: CursorRef, labels: LabelSet, name: cython.pointer[Text]) -> Flag:
        """Read one reference, or a packed run of them. They are of a name and of its value in turn."""
        if field.kind != SIZED and field.kind != VARINT:
            return False
        references = enter(payload(field))
        while references.at < references.limit:
            if not read_varint(address(references)):
                return False
            if name.start:
                labels.add(name[0], self.symbol(references.value, labels))
                name.start = cython.NULL
            else:
                name[0] = self.symbol(references.value, labels)
        return True

    @cfunc
    @inline
    @nogil
    def read_sample(self, sample: Text) -> Flag:
        bits: U64 = 0
        time_ms = plain_sample_time(sample)
        start_ms: I64 = 0
        cursor = enter(sample)
        if time_ms:
            bits = load_u64(sample.start + 1)
            cursor.at = cursor.limit
        while advance(address(cursor)):
            if cursor.number == WRITE_SAMPLE_VALUE and cursor.kind == WIDE:
                bits = cursor.value
            elif cursor.number == WRITE_SAMPLE_TIME and cursor.kind == VARINT:
                time_ms = cursor.value
            elif cursor.number == WRITE_SAMPLE_START and cursor.kind == VARINT:
                start_ms = cursor.value
            elif cursor.number <= WRITE_SAMPLE_TIME:
                return False
        self.writer.put_sample(time_ms, bits, start_ms)
        return cursor.kind != BROKEN

    @cfunc
    @nogil
    def read_exemplar(self, exemplar: Text) -> Flag:
        rest = declare(Text)
        if not self.read_labels(exemplar, self.writer.exemplar_labels, address(rest)):
            return False
        time_ms = find_field(rest, WRITE_EXEMPLAR_TIME).value
        self.writer.put_exemplar(time_ms, find_field(rest, WRITE_EXEMPLAR_VALUE).value)
        return True

    @cfunc
    @inline
    @nogil
    def read_series_metadata(self, metadata: Text) -> Void:
        type: U64 = UNKNOWN_TYPE
        help = unit = Text(metadata.start, 0)
        cursor = enter(metadata)
        while advance(address(cursor)):
            if cursor.number == WRITE_METRIC_TYPE:
                type = cursor.value
            elif cursor.number == V2_HELP:
                help = self.symbol(cursor.value, self.writer.labels)
            elif cursor.number == V2_UNIT:
                unit = self.symbol(cursor.value, self.writer.labels)
        self.writer.describe(type, help, unit)

    @cfunc
    @nogil
    def read_family_metadata(self, metadata: Text) -> Void:
        type = find_field(metadata, WRITE_METRIC_TYPE).value
        self.writer.describe(type, field_text(metadata, V1_HELP), field_text(metadata, V1_UNIT))
        self.writer.labels.clear()
        self.writer.labels.add(ascii_text(b"__name__"), field_text(metadata, V1_FAMILY))
        self.writer.begin_series()
        self.writer.put_metadata()
        self.writer.describe(UNKNOWN_TYPE, ascii_text(b""), ascii_text(b""))


def read_remote_write(request: Input, version: cython.int, writer: SampleWriter) -> None:
    """Pass a request's samples to the writer. Raise BadInput if it is not protobuf of that version."""
    reader = RemoteWriteReader(writer, version)
    with nogil:
        sound = reader.read_request(text_of(request))
    if not sound:
        place = reader.failed_at - text_of(request).start
        raise errors.BadInput(
            f"this is not remote write {version}: expected {reader.expected.decode()} at byte {place}"
        )
