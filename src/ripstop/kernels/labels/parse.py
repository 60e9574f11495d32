"""A log line's labels, as Loki has them: flat texts under plain names, some of them parsed out of the line."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import U8, Code, Cursor, CursorRef, Flag, Input, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.tokens import BARE, QUOTED, finish_value, next_member, next_token, token_text
from ripstop.kernels.json.values import put_unescaped
from ripstop.kernels.json.write import put_escaped
from ripstop.kernels.labels.names import put_label_name

# Where a label comes from. A name that an earlier place has taken gets a suffix, even if that was dropped.
OF_STREAM = declare(Code, 0)
OF_RECORD = declare(Code, 1)
OF_LINE = declare(Code, 2)
DROPPED = declare(Code, 4)  # as a bit
LABEL_DEPTH_MAX = declare(Code, 32)
# A nested name repeats its parents, so without these the work and the answer would be quadratic.
NESTED_NAME_BYTES_MAX = declare(Code, 512)
NAMES_BYTES_MAX = declare(Code, 256 * 1024)

Pair = cython.struct(start=Size, size=Size, place=cython.int)


@final
@cclass
class Labels:
    """Those of one line at a time. With a `wanted` name, all others are passed over."""

    names: Interner
    pairs: Buffer
    values: Buffer
    name: Buffer
    wanted: Input
    place: cython.int

    def __init__(self, wanted: Input = b"") -> None:
        self.names, self.pairs, self.values, self.name, self.wanted = Interner(), Buffer(), Buffer(), Buffer(), wanted

    @cfunc
    @nogil
    def clear(self) -> Void:
        self.names.clear()
        self.pairs.size = self.values.size = 0

    @cfunc
    @nogil
    def pair(self, number: Size) -> cython.pointer[Pair]:
        return cast(cython.pointer[Pair], self.pairs.data) + number

    @cfunc
    @nogil
    def add(self, value: Text, escaped: Flag) -> Void:
        """Under the name in `name`. An empty value is no label."""
        if not (value.size and self.name.size and self.pairs.room(cython.sizeof(Pair))):
            return
        if self.wanted.shape[0] and not same_text(self.name.since(0), text_of(self.wanted)):
            return
        known, start = self.names.count, self.values.size
        number = self.names.add(self.name.since(0))
        if number < known and self.pair(number).place % DROPPED < self.place:
            self.name.put_ascii(b"_extracted")
            number = self.names.add(self.name.since(0))
        if self.names.texts.overflowed or (number < known and self.pair(number).place < DROPPED):
            return
        if not (escaped and put_unescaped(self.values, value)):
            self.values.size = start
            self.values.put_text(value)
        self.pairs.size = self.names.count * cython.sizeof(Pair)
        self.pair(number)[0] = Pair(start, self.values.size - start, self.place)

    @cfunc
    @nogil
    def add_named(self, name: Text, value: Text, escaped: Flag) -> Void:
        self.name.size = 0
        put_label_name(self.name, name)
        self.add(value, escaped)

    @cfunc
    @nogil
    def add_token(self, name: Text, cursor: CursorRef) -> Void:
        """A map or a list is its JSON."""
        self.add_named(name, token_text(cursor), cursor.kind == QUOTED)

    @cfunc
    @nogil
    def add_stored(self, members: Text, place: cython.int) -> Void:
        cursor, name, self.place = enter(members), members, place
        while next_member(address(cursor), address(name)):
            self.add_token(name, address(cursor))

    @cfunc
    @nogil
    def drop(self, name: Text) -> Void:
        if (number := self.names.find(name)) >= 0:
            self.pair(number).place |= DROPPED

    @cfunc
    @nogil
    def parse(self, parser: U8, line: Text) -> Void:
        """`parser` is the first letter of json or logfmt."""
        cursor, self.place, self.name.size = enter(line), OF_LINE, 0
        if parser == ord("l"):
            self.parse_pairs(cursor)
        elif not (next_token(address(cursor)) == ord("{") and self.parse_object(address(cursor), 0)):
            self.add_named(ascii_text(b"__error__"), ascii_text(b"JSONParserErr"), False)

    @cfunc
    @nogil
    def parse_object(self, cursor: CursorRef, depth: Size) -> Flag:
        prefix = self.name.size
        if depth > LABEL_DEPTH_MAX or prefix > NESTED_NAME_BYTES_MAX:
            return False
        next_token(cursor)
        while cursor.kind == QUOTED and self.names.texts.size < NAMES_BYTES_MAX:
            self.name.size = prefix
            put_label_name(self.name, token_text(cursor))
            if next_token(cursor) != ord(":"):
                return False
            if next_token(cursor) == ord("{"):
                self.name.put_byte(ord("_"))
                if not self.parse_object(cursor, depth + 1):
                    return False
            elif not finish_value(cursor) or (cursor.kind == BARE and cursor.start[0] not in b"-0123456789tfn"):
                return False
            elif cursor.kind == QUOTED or (cursor.kind == BARE and cursor.start[0] != ord("n")):
                self.add(token_text(cursor), cursor.kind == QUOTED)
            if next_token(cursor) != ord(","):
                break
            next_token(cursor)
        return cursor.kind == ord("}")

    @cfunc
    @nogil
    def parse_pairs(self, cursor: Cursor) -> Void:
        """Any word that is not a pair is passed over."""
        while cursor.at < cursor.limit and self.names.texts.size < NAMES_BYTES_MAX:
            name = take_word(address(cursor))
            if cursor.at < cursor.limit and cursor.at[0] == ord("="):
                cursor.at += 1
                if cursor.at < cursor.limit and cursor.at[0] == ord('"'):
                    if next_token(address(cursor)) == QUOTED:
                        self.add_token(name, address(cursor))
                    continue
                value = take_word(address(cursor))
                if cursor.at == cursor.limit or cursor.at[0] <= 32:
                    self.add_named(name, value, False)
            while cursor.at < cursor.limit and cursor.at[0] > 32:
                cursor.at += 1
            cursor.at += cursor.at < cursor.limit

    @cfunc
    @nogil
    def put(self, out: Buffer, first: cython.int, last: cython.int) -> Void:
        """Write those from these places as a JSON object."""
        out.put_byte(ord("{"))
        start = out.size
        for number in range(self.pairs.size // cython.sizeof(Pair)):
            pair = self.pair(number)
            if first <= pair.place <= last and not self.values.overflowed:
                out.put_ascii(b',"' if out.size > start else b'"')
                out.put_text(self.names.get(number))
                out.put_ascii(b'":"')
                put_escaped(out, Text(self.values.data + pair.start, pair.size))
                out.put_byte(ord('"'))
        out.put_byte(ord("}"))
        out.overflowed |= self.values.overflowed or self.name.overflowed or self.names.texts.overflowed


@cfunc
@nogil
def take_word(cursor: CursorRef) -> Text:
    start = cursor.at
    while cursor.at < cursor.limit and cursor.at[0] > 32 and cursor.at[0] not in b'="':
        cursor.at += 1
    return Text(start, cursor.at - start)


def parsed_label(lines: View, parser: U8, name: Input) -> Column:
    labels, column = Labels(name), Column(lines.rows)
    with nogil:
        for row in range(lines.rows):
            labels.clear()
            labels.parse(parser, lines.text(row))
            if labels.values.size:
                column.start(row)
                column.data.put_text(labels.values.since(0))
    column.data.overflowed |= labels.values.overflowed
    return column
