"""One column's bytes, seen without copying as Arrow, as NumPy, and by the kernels."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ripstop import kernels

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]
Columns = dict[str, pa.Array]  # a column that is all null is left out

TEXT, BINARY, BOOL, INT, UINT, DOUBLE = pa.string(), pa.binary(), pa.bool_(), pa.int64(), pa.uint64(), pa.float64()
TIME = pa.timestamp("ns", "UTC")
LABEL = pa.dictionary(pa.int32(), TEXT)
INTEGERS = {2**7: pa.int8(), 2**15: pa.int16(), 2**31: pa.int32(), 2**63: INT}
NUMPY_TYPES = {type.id: np.dtype(str(type)) for type in (DOUBLE, UINT, *INTEGERS.values())} | {TIME.id: np.dtype("i8")}
NO_CELLS = kernels.View()


def from_numpy(values: Numbers, type: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))], 0)


def from_codes(codes: Numbers, dictionary: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(
        from_numpy(codes.astype(np.int32, copy=False), pa.int32()), dictionary, safe=False
    )


def from_kernel(column: kernels.Column, type: pa.DataType) -> pa.Array:
    if type == LABEL:
        return from_kernel(column, TEXT).dictionary_encode()
    if type == BOOL:
        return from_kernel(column, INT).cast(BOOL)
    rows, listed = column.rows, pa.types.is_list(type)
    valid, *buffers = map(pa.py_buffer, column.texts() if listed or type in (TEXT, BINARY) else column.numbers())
    valid = valid if column.filled < rows else None
    if not listed:
        return pa.Array.from_buffers(type, rows, [valid, *buffers], rows - column.filled)
    offsets = pa.py_buffer(np.frombuffer(buffers[0], np.int32) // 8)
    items = pa.Array.from_buffers(type.value_type, buffers[1].size // 8, [None, buffers[1]])
    return pa.Array.from_buffers(type, rows, [valid, offsets], children=[items])


class Cells:
    """An array that starts at the start of its buffers, as a freshly read or decoded one does."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array
        self.coded = isinstance(array, pa.DictionaryArray)

    def narrowed(self) -> "Cells":
        """Hold integers and codes in as few bytes as they need. Arithmetic on the `numbers` of these can overflow."""
        array = self.array
        if not (self.coded or isinstance(array, pa.Int64Array)):
            return self
        bound = len(array.dictionary) if self.coded else max(self.numbers.max(), ~self.numbers.min())
        type = next(type for end, type in INTEGERS.items() if bound < end)
        buffers = [array.buffers()[0], pa.py_buffer(self.numbers.astype(NUMPY_TYPES[type.id]))]
        narrow = pa.Array.from_buffers(type, len(array), buffers, array.null_count)
        cells = Cells(pa.DictionaryArray.from_arrays(narrow, array.dictionary, safe=False) if self.coded else narrow)
        cells.view = cells._make_view()  # cheaper now than once it has left the CPU's caches
        return cells

    def size(self) -> int:
        """Return the bytes that it may come to hold, with all that is worked out on demand."""
        array = self.array
        size: int = array.get_total_buffer_size() + len(array) * (bool(array.null_count) + (array.type == BOOL))
        return size + (self.dictionary.size() + 64 * len(array.dictionary) if self.coded else 0)

    @cached_property
    def valid(self) -> Mask | None:
        """None if no cell is null."""
        return _unpacked(self.array.buffers()[0], len(self.array)) if self.array.null_count else None

    @cached_property
    def numbers(self) -> Numbers:
        """The numbers, or the dictionary codes. What stands in a null cell means nothing."""
        type = self.array.type.index_type if self.coded else self.array.type
        return np.frombuffer(self.array.buffers()[1], NUMPY_TYPES[type.id], len(self.array))

    @cached_property
    def dictionary(self) -> "Cells":
        return Cells(self.array.dictionary)

    @cached_property
    def values(self) -> list[Any]:
        return self.array.to_pylist()  # type: ignore[no-any-return]

    def _make_view(self) -> kernels.View:
        array = self.array.cast(pa.int8()) if isinstance(self.array, pa.BooleanArray) else self.array
        valid, *places = (buffer.address if buffer is not None else 0 for buffer in array.buffers())
        if self.coded:
            offsets, data = (buffer.address if buffer else 0 for buffer in array.dictionary.buffers()[1:])
            return kernels.View(array, len(array), valid, places[0], offsets, data, array.type.byte_width)
        if len(places) == 1:
            return kernels.View(array, len(array), valid, 0, 0, places[0], array.type.byte_width)
        return kernels.View(array, len(array), valid, 0, places[0], places[-1], 8 if len(places) > 2 else 1)

    view = cached_property(_make_view)


def mask_of(flags: pa.Array) -> Mask:
    """What stands for a null flag means nothing."""
    return _unpacked(flags.buffers()[1], len(flags))


def _unpacked(bits: pa.Buffer, count: int) -> Mask:
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=count, bitorder="little").view(np.bool_)


def view_of(array: pa.Array | None) -> kernels.View:
    return NO_CELLS if array is None else Cells(array).view


def text_bytes(array: pa.Array) -> Numbers:
    """Return all the texts of a column, end to end. Of a dictionary, each is there once."""
    texts = array.dictionary if isinstance(array, pa.DictionaryArray) else array
    _, offsets, data = texts.buffers()
    return np.frombuffer(data, np.uint8, np.frombuffer(offsets, np.int32)[len(texts)])
