"""Writes a row as text, by a template with a slot for each cell."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, load_u64, text_of
from ripstop.kernels.base.hashing import hash_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import I64, U64, Code, Filled, Flag, Indices, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.tokens import next_member, token_text
from ripstop.kernels.json.write import put_double, put_json_number, put_json_text, put_time
from ripstop.kernels.otlp.schema import PACKED, STRING, TYPE_NAMES
from ripstop.kernels.query.terminal import put_harmless

# The forms in which a cell is written, besides OTLP's own types and lists of them.
AS_IS = declare(Code, -1)
MEMBERS = declare(Code, -2)  # of a JSON object, without its braces
MILLISECONDS = declare(Code, -3)
BODY = declare(Code, -4)  # a string, or JSON where the second column has a cell
POINT_VALUE = declare(Code, -5)  # a double, or else the second column's integer
FLAG = declare(Code, -6)  # nothing: the slot's prefix says that the cell is there
PLAIN_TEXT = declare(Code, -7)  # text for a terminal
PLAIN_BODY = declare(Code, -8)
PLAIN_TIME = declare(Code, -9)
FORMS = {
    "json": AS_IS,
    "members": MEMBERS,
    "milliseconds": MILLISECONDS,
    "body": BODY,
    "point value": POINT_VALUE,
    "flag": FLAG,
    "plain": PLAIN_TEXT,
    "plain body": PLAIN_BODY,
    "plain time": PLAIN_TIME,
} | {
    name + suffix: type + offset
    for type, name in enumerate(TYPE_NAMES.split())
    for suffix, offset in (("", 0), ("[]", PACKED))
}

Slot = cython.struct(prefix=Text, otherwise=Text, form=cython.int, column=Size, second=Size)


@final
@cclass
class RowTemplate:
    """Each slot is a prefix, a form, the places of two columns, and what stands for prefix and cell if that is null.

    A comma that leads a prefix is dropped at the start of an object.
    """

    listed: list[tuple[bytes, str, int, int, bytes]]  # the slots point into these
    memory: Buffer
    slots: cython.pointer[Slot]
    count: Size

    def __init__(self, slots: list[tuple[bytes, str, int, int, bytes]]) -> None:
        self.listed = list(slots)
        self.count = len(slots)
        self.memory = Buffer(self.count * cython.sizeof(Slot))
        self.slots = cast(cython.pointer[Slot], self.memory.data)
        for place in range(self.count):
            prefix, form, column, second, otherwise = self.listed[place]
            self.slots[place] = Slot(text_of(prefix), text_of(otherwise), FORMS[form], column, second)


@final
@cclass
class Views:
    """A list of Views that can be read without the GIL. Past its end, every cell is null."""

    listed: list[View]
    memory: Buffer
    items: cython.pp_void
    count: Size

    def __init__(self, views: list[View]) -> None:
        self.listed = [*views, View()]
        self.count = len(views)
        self.memory = Buffer((self.count + 1) * cython.sizeof(cython.p_void))
        self.items = cast(cython.pp_void, self.memory.data)
        view: View
        for place, view in enumerate(self.listed):
            if view is None:
                raise TypeError("a View is needed")
            self.items[place] = cast(cython.p_void, view)

    @cfunc
    @inline
    @nogil
    def at(self, place: Size) -> cython.p_void:
        return self.items[place if 0 <= place < self.count else self.count]


@cfunc
@inline
@nogil
def put_lead(out: Buffer, lead: Text) -> Void:
    if lead.size and out.size and lead.start[0] == ord(",") and out.data[out.size - 1] == ord("{"):
        out.put(lead.start + 1, lead.size - 1)
    elif lead.size:
        out.put_text(lead)


@cfunc
@nogil
def put_cell(out: Buffer, form: cython.int, text: Text, number: U64) -> Void:
    """Write a cell in any form that needs no second column. The form says whether it is the text or the number."""
    if form == STRING:
        put_json_text(out, STRING, text)
    elif form == AS_IS:
        out.put_text(text)
    elif form == MEMBERS:
        out.put(text.start + 1, max(0, text.size - 2))
    elif form == PLAIN_TEXT:
        put_harmless(out, text, False)
    elif form == PLAIN_TIME:
        put_time(out, number)
    elif form == MILLISECONDS:
        put_double(out, cast(I64, number) / 1e6)
    elif form > PACKED:
        out.put_byte(ord("["))
        for place in range(0, text.size - 7, 8):
            out.put_ascii(b"," if place else b"")
            put_json_number(out, form - PACKED, load_u64(text.start + place))
        out.put_byte(ord("]"))
    else:
        put_json_number(out, form, number)


@cfunc
@inline
@nogil
def put_slot_from(out: Buffer, slot: cython.pointer[Slot], view: View, row: Size) -> Void:
    if view.has(row):
        put_lead(out, slot.prefix)
        put_cell(out, slot.form, view.text(row), view.number(row))
    else:
        put_lead(out, slot.otherwise)


@cfunc
@nogil
def put_stored_row(out: Buffer, template: RowTemplate, views: Views, row: Size) -> Void:
    for place in range(template.count):
        slot = template.slots + place
        put_slot_from(out, slot, cast(View, views.at(slot.column)), row)


def hash_members(template: RowTemplate, columns: list[View], rows: Indices, seed: U64) -> Filled:
    """Write each row as a JSON object, and sum a hash of each member, so that their order does not matter."""
    views = Views(columns)
    out = Buffer(1024)
    hashes = Buffer(8 * rows.shape[0])
    name = ascii_text(b"")
    total: U64 = 0
    with nogil:
        for place in range(rows.shape[0]):
            if not (place and all_same_in(views, rows[place], rows[place - 1])):  # a series' points lie side by side
                out.size = 0
                put_stored_row(out, template, views, rows[place])
                cursor = enter(out.since(0))
                total = 0
                while next_member(address(cursor), address(name)):
                    total += hash_text(token_text(address(cursor)), hash_text(name, seed) + cursor.kind)
            hashes.put_u64(total)
    out.check()
    return hashes


@cfunc
@nogil
def all_same_in(views: Views, row: Size, other: Size) -> Flag:
    for place in range(views.count):
        if not cast(View, views.at(place)).same_in(row, other):
            return False
    return True
