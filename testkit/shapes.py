"""Requests of awkward shapes, whose cost must grow no faster than their size."""

from ripstop.otlp.write import any_value, attributes, request_of, sized

# Each makes one request of about this many things.
SHAPES = {
    "empty records": lambda count: request_of({}, b"\x12\0" * count),
    "distinct keys": lambda count: request_of(
        {}, b"".join(sized(2, attributes(6, {f"k{n}": n})) for n in range(count))
    ),
    "distinct nodes": lambda count: b"".join(request_of({"host.name": f"n{n}"}, b"\x12\0") for n in range(count)),
    "keys of one record": lambda count: request_of({}, sized(2, attributes(6, {f"k{n}": n for n in range(count)}))),
    "one key, repeated": lambda count: request_of({}, sized(2, attributes(6, {"k": 1}) * count)),
    "a large resource": lambda count: request_of({"big": "x" * count}, b"\x12\0" * (count // 10)),
    "invalid UTF-8": lambda count: request_of({}, sized(2, sized(5, any_value(b"\xff" * 20))) * count),
}
