"""A log line's labels, as Loki has them: flat texts under plain names, some of them parsed out of the line."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import U8, Code, CursorRef, Flag, Input, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.flatten import JsonFlattener
from ripstop.kernels.json.tokens import BARE, END, QUOTED, finish_value, next_member, token_text
from ripstop.kernels.json.values import put_unescaped_or_raw
from ripstop.kernels.json.write import put_escaped
from ripstop.kernels.labels.names import put_label_name
from ripstop.kernels.lines.logfmt import PAIR, next_logfmt_word

# Where a label comes from. A name that an earlier place has taken gets a suffix, even if that label was dropped.
OF_STREAM = declare(Code, 0)
OF_RECORD = declare(Code, 1)
OF_LINE = declare(Code, 2)
NAMES_BYTES_MAX = declare(Code, 256 * 1024)  # a nested name repeats its parents, so an answer could dwarf its line

# A label's value, as a stretch of `Labels.values`.
LabelValue = cython.struct(start=Size, size=Size, place=cython.int, dropped=Flag)


@cfunc
@inline
@nogil
def is_valid_in_loki(bare_value: Text) -> Flag:
    """Loki skips a logfmt pair such as `foo=bar=buzz`, or one with a stray quote. Base64's padding is let through."""
    size = bare_value.size
    while size > 1 and bare_value.start[size - 1] == ord("="):
        size -= 1
    for place in range(size):
        if bare_value.start[place] in b'="':
            return False
    return True


@final
@cclass
class Labels:
    """Collects the labels of one line at a time. With a `wanted` name, all others are passed over."""

    names: Interner
    entries: Buffer  # a LabelValue for each name
    values: Buffer
    name: Buffer  # of the label being added
    json: JsonFlattener
    wanted: Input
    place: cython.int  # where the labels being added come from

    def __init__(self, wanted: Input = b"") -> None:
        self.names = Interner()
        self.entries = Buffer()
        self.values = Buffer()
        self.name = Buffer()
        self.json = JsonFlattener()
        self.wanted = wanted

    @cfunc
    @nogil
    def clear(self) -> Void:
        self.names.clear()
        self.entries.size = 0
        self.values.size = 0

    @cfunc
    @nogil
    def entry(self, number: Size) -> cython.pointer[LabelValue]:
        return cast(cython.pointer[LabelValue], self.entries.data) + number

    @cfunc
    @nogil
    def add_named(self, key: Text, value: Text, escaped: Flag) -> Void:
        """Add a label under the key's name, unless it has one already. An empty value is no label."""
        self.name.size = 0
        put_label_name(self.name, key)
        if not (value.size and self.name.size and self.entries.room(cython.sizeof(LabelValue))):
            return
        if self.wanted.shape[0] and not same_text(self.name.since(0), text_of(self.wanted)):
            return
        known = self.names.count
        number = self.names.add(self.name.since(0))
        if number < known and self.entry(number).place < self.place:
            self.name.put_ascii(b"_extracted")
            number = self.names.add(self.name.since(0))
        if self.names.texts.overflowed or (number < known and not self.entry(number).dropped):
            return
        start = self.values.size
        if escaped:
            put_unescaped_or_raw(self.values, value)
        else:
            self.values.put_text(value)
        self.entries.size = self.names.count * cython.sizeof(LabelValue)
        self.entry(number)[0] = LabelValue(start, self.values.size - start, self.place, False)

    @cfunc
    @nogil
    def add_token(self, key: Text, cursor: CursorRef) -> Void:
        """Add the JSON value just passed. A map or a list is its JSON."""
        self.add_named(key, token_text(cursor), cursor.kind == QUOTED)

    @cfunc
    @nogil
    def add_stored(self, members: Text, place: cython.int) -> Void:
        """Add the members of a JSON object of attributes."""
        self.place = place
        cursor = enter(members)
        key = declare(Text)
        while next_member(address(cursor), address(key)):
            self.add_token(key, address(cursor))

    @cfunc
    @nogil
    def drop(self, name: Text) -> Void:
        number = self.names.find(name)
        if number >= 0:
            self.entry(number).dropped = True

    @cfunc
    @nogil
    def parse(self, parser: U8, line: Text) -> Void:
        """Add the labels that a parser finds in the line. `parser` is the first letter of json or logfmt."""
        self.place = OF_LINE
        if parser == ord("l"):
            self.parse_logfmt(line)
        elif not self.parse_json(line):
            self.add_named(ascii_text(b"__error__"), ascii_text(b"JSONParserErr"), False)

    @cfunc
    @nogil
    def parse_json(self, line: Text) -> Flag:
        """Add all but arrays and nulls. Return False if the line is not an object, or breaks off."""
        if not self.json.begin(line):
            return False
        value = address(self.json.cursor)
        while self.json.next_leaf() and self.names.texts.size < NAMES_BYTES_MAX:
            if not finish_value(value) or (value.kind == BARE and value.start[0] not in b"-0123456789tfn"):
                return False
            if value.kind == QUOTED or (value.kind == BARE and value.start[0] != ord("n")):
                self.add_token(self.json.key, value)
        return self.json.complete

    @cfunc
    @nogil
    def parse_logfmt(self, line: Text) -> Void:
        """Add the pairs, and pass over any other word."""
        cursor = enter(line)
        value = address(cursor)
        key = declare(Text)
        while self.names.texts.size < NAMES_BYTES_MAX:
            word = next_logfmt_word(value, address(key))
            if word == END:
                return
            if word == PAIR and (value.kind == QUOTED or is_valid_in_loki(token_text(value))):
                self.add_token(key, value)

    @cfunc
    @nogil
    def put(self, out: Buffer, first: cython.int, last: cython.int) -> Void:
        """Write the labels from this range of places as a JSON object."""
        out.put_byte(ord("{"))
        start = out.size
        for number in range(self.entries.size // cython.sizeof(LabelValue)):
            entry = self.entry(number)
            if first <= entry.place <= last and not entry.dropped and not self.values.overflowed:
                out.put_ascii(b',"' if out.size > start else b'"')
                out.put_text(self.names.get(number))
                out.put_ascii(b'":"')
                put_escaped(out, Text(self.values.data + entry.start, entry.size))
                out.put_byte(ord('"'))
        out.put_byte(ord("}"))
        out.overflowed |= self.values.overflowed or self.name.overflowed or self.names.texts.overflowed


def parsed_label(lines: View, parser: U8, name: Input) -> Column:
    """Return, for each line, the value that the parser finds for this label."""
    labels = Labels(name)
    column = Column(lines.rows)
    with nogil:
        for row in range(lines.rows):
            labels.clear()
            labels.parse(parser, lines.text(row))
            if labels.values.size:
                column.start(row)
                column.data.put_text(labels.values.since(0))
    column.data.overflowed |= labels.values.overflowed
    return column
