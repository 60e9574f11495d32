"""Writes chosen rows as the JSON objects of an answer."""

import cython
from cython import cast, cclass, cfunc, declare, final, nogil

from ripstop.kernels.buffer import Buffer, load_u64, text_of
from ripstop.kernels.c import I64, Code, Indices, Input, Size, Text, Void
from ripstop.kernels.cells import View
from ripstop.kernels.json_out import put_double, put_json_number, put_json_text
from ripstop.kernels.schema import PACKED, STRING, TYPE_NAMES

AS_IS = declare(Code, -1)
MEMBERS = declare(Code, -2)  # of a JSON object, without its braces
MILLISECONDS = declare(Code, -3)
FORMS = {"json": AS_IS, "members": MEMBERS, "milliseconds": MILLISECONDS} | {
    name + suffix: type + offset
    for type, name in enumerate(TYPE_NAMES.split())
    for suffix, offset in (("", 0), ("[]", PACKED))
}


@final
@cclass
class Piece:
    """A cell in some form, after a `prefix`. Where it is null, `otherwise` stands for both.

    A leading comma is dropped at the start of an object. Rows that `is_json` marks are written as they are.
    """

    prefix: Input
    otherwise: Input
    form: cython.int
    view: View
    is_json: View

    def __init__(self, prefix: Input, form: str, view: View, otherwise: Input, is_json: View) -> None:
        self.prefix, self.form, self.view, self.otherwise, self.is_json = prefix, FORMS[form], view, otherwise, is_json

    @cfunc
    @nogil
    def put(self, out: Buffer, row: Size) -> Void:
        present = self.view.has(row)
        lead = text_of(self.prefix) if present else text_of(self.otherwise)
        first: Size = lead.size and out.size and lead.start[0] == ord(",") and out.data[out.size - 1] == ord("{")
        out.put(lead.start + first, lead.size - first)
        if not present:
            return
        text = self.view.text(row)
        if self.form == AS_IS or self.is_json.has(row):
            out.put_text(text)
        elif self.form == MEMBERS:
            out.put_text(Text(text.start + 1, max(0, text.size - 2)))
        elif self.form == STRING:
            put_json_text(out, STRING, text)
        elif self.form == MILLISECONDS:
            put_double(out, cast(I64, self.view.number(row)) / 1e6)
        elif self.form > PACKED:
            out.put_byte(ord("["))
            for place in range(0, text.size, 8):
                out.put_ascii(b"," if place else b"")
                put_json_number(out, self.form - PACKED, load_u64(text.start + place))
            out.put_byte(ord("]"))
        else:
            put_json_number(out, self.form, self.view.number(row))


def render_rows(pieces: list[Piece], rows: Indices, bytes_max: Size) -> list[bytes]:
    """Stop after the row that passes `bytes_max`."""
    out, rendered = Buffer(1024), []
    for row in rows:
        out.size = 0
        piece: Piece
        for piece in pieces:
            piece.put(out, row)
        rendered.append(bytes(out))
        bytes_max -= out.size
        if bytes_max < 0:
            break
    return rendered
