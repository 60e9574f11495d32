"""Works out Loki's labels for rows of logs, and writes the rows as its streams."""

import cython
from cython import cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.types import Code, Filled, Flag, Size, Text, Void
from ripstop.kernels.json.write import put_escaped, put_integer
from ripstop.kernels.labels.parse import OF_LINE, OF_RECORD, OF_STREAM, Labels
from ripstop.kernels.query.row_set import Row, RowSet, has_cell, line_cell, number_cell, text_cell

RECORD_LABELS = ["trace_id", "span_id", "event_name", "severity_text", "severity_number"]
# The rows have the first few of these columns, or all, in this order.
LOKI_COLUMNS = ["service", "resource", "level", "attributes", *RECORD_LABELS, "body", "body_is_json", "time"]
SERVICE_COLUMN = declare(Code, 0)
RESOURCE_COLUMN = declare(Code, 1)
LEVEL_COLUMN = declare(Code, 2)
ATTRIBUTES_COLUMN = declare(Code, 3)
TRACE_ID_COLUMN = declare(Code, 4)
SPAN_ID_COLUMN = declare(Code, 5)
EVENT_NAME_COLUMN = declare(Code, 6)
SEVERITY_TEXT_COLUMN = declare(Code, 7)
SEVERITY_NUMBER_COLUMN = declare(Code, 8)
BODY_COLUMN = declare(Code, 9)
BODY_IS_JSON_COLUMN = declare(Code, 10)
TIME_COLUMN = declare(Code, 11)


@final
@cclass
class StreamWriter:
    """Each of `stages` is the name of a parser, or a minus and the name of a label to drop."""

    labels: Labels
    stages: list[bytes]
    digits: Buffer

    def __init__(self, stages: list[bytes]) -> None:
        self.labels = Labels()
        self.stages = stages
        self.digits = Buffer()

    def label_sets(self, rows: RowSet, stream_only: Flag, bytes_max: Size) -> Column:
        """Return each row's labels as a JSON object. Once they pass `bytes_max`, the rest are null."""
        found = Column(rows.count)
        for place in range(rows.count):
            if found.data.size > bytes_max:
                break
            self.read(rows.rows + place)
            found.start(place)
            self.labels.put(found.data, OF_STREAM, OF_STREAM if stream_only else OF_LINE)
        return found

    def streams(self, rows: RowSet, categorised: Flag, bytes_max: Size) -> tuple[Filled, int]:
        """Return the JSON of as many rows as fit, and their number. Unless `categorised`, any label makes a stream."""
        streams: dict[bytes, Buffer] = {}
        key = Buffer()
        count: Size = 0
        while count < rows.count and bytes_max >= 0:
            self.read(rows.rows + count)
            key.size = 0
            self.labels.put(key, OF_STREAM, OF_STREAM if categorised else OF_LINE)
            name = key.to_bytes()
            if name not in streams:
                streams[name] = Buffer()
                bytes_max -= key.size
            entries: Buffer = streams[name]
            before = entries.size
            self.put_entry(entries, rows.rows + count, categorised)
            bytes_max -= entries.size - before
            count += 1
        return joined_streams(streams), count

    @cfunc
    def read(self, row: cython.pointer[Row]) -> Void:
        labels = self.labels
        labels.clear()
        labels.place = OF_STREAM
        labels.add_named(ascii_text(b"service_name"), text_cell(row, SERVICE_COLUMN), False)
        labels.add_stored(text_cell(row, RESOURCE_COLUMN), OF_STREAM)
        labels.place = OF_RECORD
        labels.add_named(ascii_text(b"detected_level"), text_cell(row, LEVEL_COLUMN), False)
        labels.add_stored(text_cell(row, ATTRIBUTES_COLUMN), OF_RECORD)
        labels.add_named(ascii_text(b"trace_id"), text_cell(row, TRACE_ID_COLUMN), False)
        labels.add_named(ascii_text(b"span_id"), text_cell(row, SPAN_ID_COLUMN), False)
        labels.add_named(ascii_text(b"event_name"), text_cell(row, EVENT_NAME_COLUMN), False)
        labels.add_named(ascii_text(b"severity_text"), text_cell(row, SEVERITY_TEXT_COLUMN), False)
        if has_cell(row, SEVERITY_NUMBER_COLUMN):
            self.digits.size = 0
            put_integer(self.digits, number_cell(row, SEVERITY_NUMBER_COLUMN))
            labels.add_named(ascii_text(b"severity_number"), self.digits.since(0), False)
        for stage in self.stages:
            step = ascii_text(stage)
            if step.start[0] == ord("-"):
                labels.drop(Text(step.start + 1, step.size - 1))
            else:
                labels.parse(step.start[0], line_cell(row, BODY_COLUMN, BODY_IS_JSON_COLUMN))

    @cfunc
    @nogil
    def put_entry(self, out: Buffer, row: cython.pointer[Row], categorised: Flag) -> Void:
        out.put_ascii(b',["' if out.size else b'["')
        put_integer(out, number_cell(row, TIME_COLUMN))
        out.put_ascii(b'","')
        put_escaped(out, line_cell(row, BODY_COLUMN, BODY_IS_JSON_COLUMN))
        out.put_byte(ord('"'))
        if categorised:
            out.put_ascii(b',{"structuredMetadata":')
            self.labels.put(out, OF_RECORD, OF_RECORD)
            out.put_ascii(b',"parsed":')
            self.labels.put(out, OF_LINE, OF_LINE)
            out.put_byte(ord("}"))
        out.put_byte(ord("]"))


@cfunc
def joined_streams(streams: dict[bytes, Buffer]) -> Buffer:
    out = Buffer()
    out.put_byte(ord("["))
    entries: Buffer
    for name, entries in streams.items():
        entries.check()
        out.put_ascii(b',{"stream":' if out.size > 1 else b'{"stream":')
        out.put_text(text_of(name))
        out.put_ascii(b',"values":[')
        out.put_text(entries.since(0))
        out.put_ascii(b"]}")
    out.put_byte(ord("]"))
    return out
