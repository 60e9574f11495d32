"""Writes a message again in ways that the wire allows and encoders seldom use."""

from google.protobuf.descriptor import FieldDescriptor as Field

WIDTHS = {Field.TYPE_FIXED64: 8, Field.TYPE_DOUBLE: 8}


def varint(number, padding=0):
    digits = [number >> shift & 127 for shift in range(0, max(1, number.bit_length()), 7)]
    digits += [0] * (padding if len(digits) < 3 else 0)
    return bytes(digit | 128 for digit in digits[:-1]) + bytes(digits[-1:])


def sized(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def _read_varint(data, at):
    end = next(place for place in range(at, len(data)) if data[place] < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[at:end])), end


def _fields(data):
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, start = _read_varint(data, at) if tag & 7 in (0, 2) else (None, at)
        at = start + {0: 0, 1: 8, 2: value, 5: 4}[tag & 7]
        yield tag >> 3, tag & 7, value if tag & 7 == 0 else data[start:at]


def freakish(data, descriptor, rng, rate=0.1, break_text=False):
    """Shuffle, repeat, split, pad and unpack fields, and add unknown ones."""

    def rarely():
        return rng.random() < rate

    parts = []
    for number, wire, value in _fields(data):
        field, pieces = descriptor.fields_by_number[number], [(wire, value)]
        if field.message_type:
            pieces = [(wire, freakish(value, field.message_type, rng, rate, break_text))]
            if not field.is_repeated and rarely():
                pieces.append((wire, freakish(value, field.message_type, rng, rate)))
        elif field.is_repeated and field.type in WIDTHS and rarely():
            pieces = [(1, value[:8]), (2, value[8:])]
        elif field.type == Field.TYPE_STRING and break_text and rarely():
            pieces = [(wire, value + rng.choice([b"\xe9", b"\xf0\x9f", b"\xed\xa0\x80"]))]
        elif wire == 0 and rarely():
            pieces.insert(0, (0, 1))
        for kind, content in pieces:
            tag = varint(number << 3 | kind, rarely())
            length = varint(len(content), rarely()) if kind == 2 else b""
            parts.append(tag + length + (varint(content, 2 * rarely()) if kind == 0 else content))
    if rarely():
        parts.append(rng.choice([b"\xa3\x06\x10\x05\xa4\x06", sized(99, b"new"), b"\xa0\x06\x01", b"\xad\x06abcd"]))
    if rarely():
        rng.shuffle(parts)
    return b"".join(parts)
