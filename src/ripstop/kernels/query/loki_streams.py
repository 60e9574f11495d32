"""Turns the rows of an answer into Loki's streams."""

from cython import address, cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import Cursor, Filled, Flag, Input, Size, Text, Void
from ripstop.kernels.json.tokens import BARE, QUOTED, next_member, token_text
from ripstop.kernels.json.values import put_unescaped
from ripstop.kernels.json.write import put_escaped
from ripstop.kernels.labels.parse import OF_LINE, OF_RECORD, OF_STREAM, Labels

RECORD_LABELS = ["trace_id", "span_id", "event_name", "severity_text", "severity_number"]
ROW_KEYS = declare(Interner, Interner())
ROW_KEY_COUNT = declare(Size, 6 + len(RECORD_LABELS))


def define_row_keys() -> None:
    for key in ["id", "body", "service", "resource", "level", "attributes", *RECORD_LABELS]:
        ROW_KEYS.add(text_of(key.encode()))


define_row_keys()


@final
@cclass
class StreamWriter:
    """Each of `stages` is the name of a parser, or a minus and the name of a label to drop."""

    labels: Labels
    stages: list[bytes]
    found: Cursor[16]  # by the row's keys
    line: Buffer

    def __init__(self, stages: list[bytes]) -> None:
        self.labels, self.stages, self.line = Labels(), stages, Buffer()

    def label_set(self, row: Input, stream_only: Flag) -> bytes:
        self.read(text_of(row))
        out = Buffer()
        self.labels.put(out, OF_STREAM, OF_STREAM if stream_only else OF_LINE)
        return out.to_bytes()

    def streams(self, rows: list[Filled], categorised: Flag, bytes_max: Size) -> tuple[bytes, int]:
        """Return the JSON of as many rows as fit, and their number. Unless `categorised`, any label makes a stream."""
        streams: dict[bytes, Buffer] = {}
        key, count = Buffer(), 0
        for raw in rows:
            row: Input = raw
            self.read(text_of(row))
            key.size = 0
            self.labels.put(key, OF_STREAM, OF_STREAM if categorised else OF_LINE)
            name = key.to_bytes()
            if name not in streams:
                streams[name] = Buffer()
                bytes_max -= key.size
            entries: Buffer = streams[name]
            before = entries.size
            self.put_entry(entries, categorised)
            count += 1
            if (bytes_max := bytes_max - (entries.size - before)) < 0:
                break
        parts = [b'{"stream":' + name + b',"values":[' + found.to_bytes() + b"]}" for name, found in streams.items()]
        return b"[" + b",".join(parts) + b"]", count

    @cfunc
    def read(self, row: Text) -> Void:
        cursor, name, labels = enter(row), row, self.labels
        for key in range(ROW_KEY_COUNT):
            self.found[key] = enter(Text(row.start, 0))
        while next_member(address(cursor), address(name)):
            if (key := ROW_KEYS.find(name)) >= 0 and not (cursor.kind == BARE and cursor.start[0] == ord("n")):
                self.found[key] = cursor
        labels.clear()
        labels.place = OF_STREAM
        labels.add_token(ascii_text(b"service_name"), address(self.found[2]))
        labels.add_stored(token_text(address(self.found[3])), OF_STREAM)
        labels.place = OF_RECORD
        labels.add_token(ascii_text(b"detected_level"), address(self.found[4]))
        labels.add_stored(token_text(address(self.found[5])), OF_RECORD)
        for key in range(6, ROW_KEY_COUNT):
            labels.add_token(ROW_KEYS.get(key), address(self.found[key]))
        for stage in self.stages:
            step = ascii_text(stage)
            if step.start[0] == ord("-"):
                labels.drop(Text(step.start + 1, step.size - 1))
            else:
                labels.parse(step.start[0], self.plain_line())

    @cfunc
    @nogil
    def plain_line(self) -> Text:
        if self.found[1].kind != QUOTED:
            return token_text(address(self.found[1]))
        self.line.size = 0
        put_unescaped(self.line, token_text(address(self.found[1])))
        return self.line.since(0)

    @cfunc
    @nogil
    def put_entry(self, out: Buffer, categorised: Flag) -> Void:
        id, body = token_text(address(self.found[0])), token_text(address(self.found[1]))
        digits: Size = 0
        while digits < id.size and id.start[digits] != ord("-"):
            digits += 1
        out.put_ascii(b',["' if out.size else b'["')
        out.put(id.start, digits)
        out.put_ascii(b'","')
        if self.found[1].kind == QUOTED:
            out.put_text(body)
        else:
            put_escaped(out, body)
        out.put_byte(ord('"'))
        if categorised:
            out.put_ascii(b',{"structuredMetadata":')
            self.labels.put(out, OF_RECORD, OF_RECORD)
            out.put_ascii(b',"parsed":')
            self.labels.put(out, OF_LINE, OF_LINE)
            out.put_byte(ord("}"))
        out.put_byte(ord("]"))
