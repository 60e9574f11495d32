"""The name by which Loki knows a key: all but its ASCII letters and digits become underscores."""

from cython import cfunc, nogil

from ripstop.kernels.base.ascii import is_digit, is_letter
from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.types import Input, Size, Text, Void
from ripstop.kernels.base.utf8 import is_continuation


@cfunc
@nogil
def put_label_name(out: Buffer, key: Text) -> Void:
    """Write the name of a key that is spelt as in JSON, where an escape is one character."""
    if not out.size and key.size and is_digit(key.start[0]):
        out.put_byte(ord("_"))
    if not out.room(key.size):
        return
    place: Size = 0
    size: Size = out.size
    data = out.data
    while place < key.size:
        byte = key.start[place]
        place += 1
        if is_letter(byte) or is_digit(byte):
            data[size] = byte
            size += 1
        elif not is_continuation(byte):
            data[size] = ord("_")
            size += 1
            if byte == ord("\\"):
                place += 5 if place < key.size and key.start[place] == ord("u") else 1
    out.size = size


def label_name(key: Input) -> bytes:
    out = Buffer()
    put_label_name(out, text_of(key))
    return out.to_bytes()
