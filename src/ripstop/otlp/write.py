"""Writes the few protobuf fields that go around records made by the kernels."""


def varint(number: int) -> bytes:
    number, digits = number % 2**64, bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def sized(field: int, content: bytes) -> bytes:
    return varint(field << 3 | 2) + varint(len(content)) + content


def key_value(key: str, value: str | bool) -> bytes:
    if isinstance(value, str):
        any_value = sized(1, value.encode(errors="surrogateescape"))
    else:
        any_value = varint(2 << 3) + varint(value)
    return sized(1, key.encode()) + sized(2, any_value)
