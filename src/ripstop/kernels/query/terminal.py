"""Escapes what could drive a terminal: C0 and C1 controls but the tab, and the marks that reorder text."""

from cython import address, cfunc, inline, nogil

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.types import U8, Bytes, Filled, Flag, Input, Size, Text, Void
from ripstop.kernels.json.write import put_hex


@cfunc
@inline
@nogil
def is_plainly_harmless(text: Text, in_json: Flag) -> Flag:
    """Say whether it is all printable ASCII. With no early exit, the compiler tests sixteen bytes at once."""
    line_end: U8 = ord("\n") if in_json else ord(" ")  # between JSON values, line ends are ours
    suspect: U8 = 0
    for place in range(text.size):
        byte = text.start[place]
        suspect |= ((byte < 32) & (byte != line_end)) | (byte > 126)
    return not suspect


@cfunc
@inline
@nogil
def control_size(at: Bytes, left: Size, in_json: Flag) -> Size:
    """Return the bytes of the control character that starts here, or 0 if none does."""
    if at[0] == ord("\t") or (at[0] == ord("\n") and in_json):
        return 0
    if at[0] < 32 or at[0] == 127:
        return 1
    if at[0] == 0xC2 and left > 1 and 0x80 <= at[1] <= 0x9F:
        return 2
    if at[0] == 0xE2 and left > 2:
        is_embedding: Flag = at[1] == 0x80 and 0xAA <= at[2] <= 0xAE
        is_isolate: Flag = at[1] == 0x81 and 0xA6 <= at[2] <= 0xA9
        return 3 if is_embedding or is_isolate else 0
    return 0


@cfunc
@nogil
def put_control(out: Buffer, at: Bytes, size: Size, in_json: Flag) -> Void:
    """Write it as JSON would, or else as Python would."""
    if at[0] == ord("\n") or at[0] == ord("\r"):
        out.put_ascii(b"\\n" if at[0] == ord("\n") else b"\\r")
    elif size == 3:
        low: U8 = at[1] << 6 | at[2] & 63
        out.put_ascii(b"\\u20")
        put_hex(out, Text(address(low), 1))
    else:
        out.put_ascii(b"\\u00" if in_json else b"\\x")
        put_hex(out, Text(at + size - 1, 1))


@cfunc
@nogil
def put_harmless(out: Buffer, text: Text, in_json: Flag) -> Void:
    copied: Size = 0
    place: Size = 0
    while place < text.size:
        end: Size = min(place + 256, text.size)
        if is_plainly_harmless(Text(text.start + place, end - place), in_json):
            place = end
        while place < end:
            size = control_size(text.start + place, text.size - place, in_json)
            if size:
                out.put(text.start + copied, place - copied)
                put_control(out, text.start + place, size, in_json)
                copied = place + size
            place += max(1, size)
    out.put(text.start + copied, text.size - copied)


def harmless(text: Filled, in_json: Flag) -> Filled:
    """Return UTF-8 with its controls escaped, which may be the same text. JSON stays JSON, and keeps its line ends."""
    view: Input = text
    with nogil:
        is_harmless = is_plainly_harmless(text_of(view), in_json)
    if is_harmless:
        return text
    out = Buffer(view.shape[0])
    with nogil:
        put_harmless(out, text_of(view), in_json)
    return out
