"""Writes chosen rows as the JSON objects of an answer."""

import cython
from cython import cast, cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, load_u64, text_of
from ripstop.kernels.base.hashing import hash_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import I64, U64, Code, Filled, Flag, Indices, Input, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.tokens import next_member, token_text
from ripstop.kernels.json.write import put_double, put_json_number, put_json_text
from ripstop.kernels.otlp.schema import PACKED, STRING, TYPE_NAMES

AS_IS = declare(Code, -1)
MEMBERS = declare(Code, -2)  # of a JSON object, without its braces
MILLISECONDS = declare(Code, -3)
BODY = declare(Code, -4)  # a string, unless it is marked as JSON
FORMS = {"json": AS_IS, "body": BODY, "members": MEMBERS, "milliseconds": MILLISECONDS} | {
    name + suffix: type + offset
    for type, name in enumerate(TYPE_NAMES.split())
    for suffix, offset in (("", 0), ("[]", PACKED))
}


@final
@cclass
class Piece:
    """A cell in some form, after a `prefix`. Where it is null, `otherwise` stands for both.

    A leading comma is dropped at the start of an object.
    """

    prefix: Input
    otherwise: Input
    form: cython.int

    def __init__(self, prefix: Input, form: str, otherwise: Input) -> None:
        self.prefix, self.form, self.otherwise = prefix, FORMS[form], otherwise

    @cfunc
    @nogil
    def put(self, out: Buffer, view: View, row: Size, body_is_json: Flag) -> Void:
        present = view.has(row)
        lead = text_of(self.prefix) if present else text_of(self.otherwise)
        first: Size = lead.size and out.size and lead.start[0] == ord(",") and out.data[out.size - 1] == ord("{")
        out.put(lead.start + first, lead.size - first)
        if not present:
            return
        text = view.text(row)
        if self.form == AS_IS or (self.form == BODY and body_is_json):
            out.put_text(text)
        elif self.form == MEMBERS:
            out.put_text(Text(text.start + 1, max(0, text.size - 2)))
        elif self.form == STRING or self.form == BODY:
            put_json_text(out, STRING, text)
        elif self.form == MILLISECONDS:
            put_double(out, cast(I64, view.number(row)) / 1e6)
        elif self.form > PACKED:
            out.put_byte(ord("["))
            for place in range(0, text.size, 8):
                out.put_ascii(b"," if place else b"")
                put_json_number(out, self.form - PACKED, load_u64(text.start + place))
            out.put_byte(ord("]"))
        else:
            put_json_number(out, self.form, view.number(row))


@cfunc
def put_row(out: Buffer, pieces: list[Piece], views: list[View], row: Size, body_is_json: Flag) -> object:
    """It returns an object so that it can raise."""
    if len(pieces) != len(views):
        raise IndexError("each piece needs one view")
    out.size = 0
    for place in range(len(pieces)):
        piece: Piece = pieces[place]
        piece.put(out, views[place], row, body_is_json)
    return None


def render_rows(pieces: list[Piece], views: list[View], is_json: View, rows: Indices, bytes_max: Size) -> list[bytes]:
    """Each piece has a view. Stop after the row that passes `bytes_max`."""
    out, rendered = Buffer(1024), []
    for row in rows:
        put_row(out, pieces, views, row, is_json.has(row))
        rendered.append(out.to_bytes())
        bytes_max -= out.size
        if bytes_max < 0:
            break
    return rendered


def hash_members(pieces: list[Piece], views: list[View], rows: Indices, seed: U64) -> Filled:
    """Write each row as a JSON object, and sum a hash of each member, so that their order does not matter."""
    out, hashes = Buffer(1024), Buffer(8 * rows.shape[0])
    name = declare(Text)
    total: U64 = 0
    for place in range(rows.shape[0]):
        if not (place and all_same_in(views, rows[place], rows[place - 1])):  # a series' points lie side by side
            put_row(out, pieces, views, rows[place], False)
            cursor, total = enter(out.since(0)), 0
            while next_member(cython.address(cursor), cython.address(name)):
                total += hash_text(token_text(cython.address(cursor)), hash_text(name, seed) + cursor.kind)
        hashes.put_u64(total)
    return hashes


@cfunc
def all_same_in(views: list[View], row: Size, other: Size) -> Flag:
    view: View
    for view in views:
        if not view.same_in(row, other):
            return False
    return True
