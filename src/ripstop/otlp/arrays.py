"""One column's bytes, seen without copying as Arrow, as NumPy, and by the kernels."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ripstop import kernels
from ripstop.common.caching import cached_property

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]
Columns = dict[str, pa.Array]  # a column that is all null is left out

TEXT, BINARY, BOOL, INT, UINT, DOUBLE = pa.string(), pa.binary(), pa.bool_(), pa.int64(), pa.uint64(), pa.float64()
TIME = pa.timestamp("ns", "UTC")
LABEL = pa.dictionary(pa.int32(), TEXT)
INTEGERS = {1: pa.int8(), 2: pa.int16(), 4: pa.int32(), 8: INT}  # by their bytes
NUMPY_TYPES = {type.id: np.dtype(str(type)) for type in (DOUBLE, UINT, *INTEGERS.values())} | {TIME.id: np.dtype("i8")}
NULL_VIEW = kernels.View()  # of a column that is all null
PYTHON_TEXT_BYTES = 64  # what a text takes in `values`, beyond its own bytes


def from_numpy(values: Numbers, type: pa.DataType) -> pa.Array:
    """Return an Arrow array, with no nulls, over the same bytes."""
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))], 0)


def from_codes(codes: Numbers, dictionary: pa.Array) -> pa.Array:
    """Return a dictionary array, with no nulls. The codes are not checked."""
    indices = from_numpy(codes.astype(np.int32, copy=False), pa.int32())
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def from_kernel(column: kernels.Column, type: pa.DataType) -> pa.Array:
    """Return a column that a kernel has filled as an Arrow array of this type."""
    if type == LABEL:
        return coded(column, TEXT)
    if type == BOOL:
        return from_kernel(column, INT).cast(BOOL)
    if pa.types.is_list(type):
        return _lists(column, type)
    valid, *buffers = column.texts() if type in (TEXT, BINARY) else column.numbers()
    return _array_of(column, type, valid, buffers)


def coded(column: kernels.Column, type: pa.DataType) -> pa.Array:
    """Return a column of texts as a dictionary array of the distinct ones."""
    valid, codes, distinct = column.coded()
    indices = _array_of(column, INTEGERS[4], valid, [codes])
    return pa.DictionaryArray.from_arrays(indices, from_kernel(distinct, type), safe=False)


def _lists(column: kernels.Column, type: pa.DataType) -> pa.Array:
    """A kernel writes a list of 64-bit numbers as a run of bytes."""
    valid, byte_offsets, data = column.texts()
    offsets = np.frombuffer(byte_offsets, np.int32) // 8
    items = pa.Array.from_buffers(type.value_type, len(data) // 8, [None, pa.py_buffer(data)])
    return _array_of(column, type, valid, [offsets], [items])


def _array_of(
    column: kernels.Column, type: pa.DataType, valid: Any, buffers: list[Any], children: list[pa.Array] | None = None
) -> pa.Array:
    nulls = column.rows - column.filled
    validity = pa.py_buffer(valid) if nulls else None
    return pa.Array.from_buffers(type, column.rows, [validity, *map(pa.py_buffer, buffers)], nulls, children=children)


def distinct_numbers(values: Numbers) -> tuple[Numbers, Numbers]:
    """Return the distinct ones of 64-bit integers, and each one's place among them."""
    distinct, codes = kernels.distinct_words(values.view(np.uint64))
    return np.frombuffer(distinct, values.dtype), np.frombuffer(codes, np.int32)


class ColumnArray:
    """An Arrow array, with views of it for NumPy and the kernels that are made when first asked for.

    The array must start at the start of its buffers, as a freshly read or decoded one does.
    """

    def __init__(self, array: pa.Array) -> None:
        self.array = array
        self.coded = isinstance(array, pa.DictionaryArray)

    def narrowed(self) -> "ColumnArray":
        """Hold integers and codes in as few bytes as they need. Arithmetic on the `numbers` of these can overflow."""
        array = self.array
        if not (self.coded or isinstance(array, pa.Int64Array)):
            return self
        numbers, width = kernels.narrowed(self.view)
        valid = array.buffers()[0] if array.null_count else None
        narrow = pa.Array.from_buffers(INTEGERS[width], len(array), [valid, pa.py_buffer(numbers)], array.null_count)
        if self.coded:
            narrow = pa.DictionaryArray.from_arrays(narrow, array.dictionary, safe=False)
        return ColumnArray(narrow)

    def size(self) -> int:
        """Return the bytes that it may come to hold, with all that is worked out on demand."""
        array = self.array
        size: int = array.get_total_buffer_size()
        if array.null_count:
            size += len(array)  # for `valid`
        if array.type == BOOL:
            size += len(array)  # for `view`
        if self.coded:
            size += self.dictionary.size() + PYTHON_TEXT_BYTES * len(array.dictionary)
        return size

    @cached_property
    def valid(self) -> Mask | None:
        """Which cells are not null, or None if none is null."""
        return _unpacked(self.array.buffers()[0], len(self.array)) if self.array.null_count else None

    @cached_property
    def numbers(self) -> Numbers:
        """The numbers, or the dictionary codes. What stands in a null cell means nothing."""
        type = self.array.type.index_type if self.coded else self.array.type
        return np.frombuffer(self.array.buffers()[1], NUMPY_TYPES[type.id], len(self.array))

    @cached_property
    def dictionary(self) -> "ColumnArray":
        return ColumnArray(self.array.dictionary)

    @cached_property
    def values(self) -> list[Any]:
        return self.array.to_pylist()  # type: ignore[no-any-return]

    @cached_property
    def view(self) -> kernels.View:
        return view_of(self.array)


def mask_of(flags: pa.Array) -> Mask:
    """Return Arrow's booleans as NumPy's. What stands for a null flag means nothing."""
    return _unpacked(flags.buffers()[1], len(flags))


def _unpacked(bits: pa.Buffer, count: int) -> Mask:
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=count, bitorder="little").view(np.bool_)


def view_of(array: pa.Array | None) -> kernels.View:
    """Return an array as the kernels read it. None stands for one that is all null."""
    return kernels.View(array.cast(INTEGERS[1]) if isinstance(array, pa.BooleanArray) else array)


def text_offsets(texts: pa.Array) -> Numbers:
    """Return where each starts among the bytes, and where the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)


def take_texts(texts: pa.Array, rows: Numbers) -> pa.Array:
    """Return the texts of these rows, which are in order and not null. If all others are null, none is copied."""
    if texts.type == TEXT and not texts.offset:
        offsets = text_offsets(texts)
        starts = offsets.take(rows)
        ends = offsets.take(rows + 1)
        if np.array_equal(starts[1:], ends[:-1]):
            bounds = pa.py_buffer(np.concatenate([starts, ends[-1:]]))
            return pa.Array.from_buffers(TEXT, len(rows), [None, bounds, texts.buffers()[2]], 0)
    return texts.take(from_numpy(rows, INT))


def text_bytes(array: pa.Array) -> Numbers:
    """Return all the texts of a column, end to end. Of a dictionary, each is there once."""
    texts = array.dictionary if isinstance(array, pa.DictionaryArray) else array
    return np.frombuffer(texts.buffers()[2], np.uint8, text_offsets(texts)[-1])
