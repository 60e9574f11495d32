"""The name by which Loki knows a key: all but its ASCII letters and digits become underscores."""

from cython import cfunc, nogil

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.types import Input, Size, Text, Void
from ripstop.kernels.lines.time_formats import is_digit, is_letter


@cfunc
@nogil
def put_label_name(out: Buffer, key: Text) -> Void:
    """The key is as JSON writes it, so an escape is one character."""
    if not out.size and key.size and is_digit(key.start[0]):
        out.put_byte(ord("_"))
    if not out.room(key.size):
        return
    place: Size = 0
    size: Size = out.size
    data = out.data
    while place < key.size:
        byte = key.start[place]
        data[size] = byte if is_letter(byte) or is_digit(byte) else ord("_")
        size += byte & 0xC0 != 0x80
        place += 1 if byte != ord("\\") else 6 if place + 1 < key.size and key.start[place + 1] == ord("u") else 2
    out.size = size


def label_name(key: Input) -> bytes:
    out = Buffer()
    put_label_name(out, text_of(key))
    return out.to_bytes()
