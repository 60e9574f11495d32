"""A growing run of bytes that kernels fill without the GIL."""

import cython
from cython import address, cast, cclass, cfunc, final, inline, nogil
from cython.cimports.cpython.buffer import PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcpy, memmove, memset, strlen

from ripstop.kernels.base.types import U8, U32, U64, Bytes, Flag, Input, Size, Text, Void


@cfunc
@nogil
def text_of(data: Input) -> Text:
    return Text(address(data[0]), data.shape[0])


@cfunc
def text_of_held(data: object) -> Text:
    """Return the bytes of an object that the caller keeps. To make an `Input` costs as much as a small request."""
    view = cython.declare(cython.Py_buffer)
    PyObject_GetBuffer(data, address(view), PyBUF_SIMPLE)
    text = Text(cast(Bytes, view.buf), view.len)
    PyBuffer_Release(address(view))
    return text


@cfunc
@inline
@nogil
def ascii_text(text: cython.p_const_char) -> Text:
    return Text(cast(Bytes, text), strlen(text))


@cfunc
@nogil
def load_u64(at: Bytes) -> U64:
    value: U64 = 0
    memcpy(address(value), at, 8)
    return value


@cfunc
@nogil
def load_u32(at: Bytes) -> U32:
    value: U32 = 0
    memcpy(address(value), at, 4)
    return value


@cfunc
@inline
@nogil
def bit_at(bits: Bytes, place: Size) -> Flag:
    """Read a bitmap as Arrow and Parquet lay one out, lowest bit first."""
    return (bits[place >> 3] >> (place & 7)) & 1


@cfunc
@inline
@nogil
def write_varint(at: cython.p_uchar, value: U64) -> cython.p_uchar:
    """Write a varint, and return where it ends."""
    while value > 127:
        at[0] = value & 127 | 128
        at += 1
        value >>= 7
    at[0] = value
    return at + 1


@cfunc
@inline
@nogil
def varint_size(value: U64) -> Size:
    size: Size = 1
    while value > 127:
        size += 1
        value >>= 7
    return size


@final
@cclass
class Buffer:
    """A growing run of bytes.

    A write that would pass `limit` is dropped and remembered, so loops need no checks: reading the result raises.
    """

    data: cython.p_uchar
    size: Size
    capacity: Size
    limit: Size
    overflowed: Flag

    def __init__(self, capacity: Size = 64, limit: Size = 2**31 - 1) -> None:
        self.limit = limit
        if not self.grow(min(capacity, limit)):
            raise MemoryError

    def __dealloc__(self) -> None:
        free(self.data)

    def __len__(self) -> int:
        return self.size

    def __getbuffer__(self, view: cython.pointer[cython.Py_buffer], flags: cython.int) -> None:
        self.check()
        PyBuffer_FillInfo(view, self, self.data, self.size, False, flags)

    @cython.ccall
    def to_bytes(self) -> bytes:
        self.check()
        return self.data[: self.size]

    @cython.ccall
    def check(self) -> object:
        """Raise MemoryError if a write was dropped."""
        if self.overflowed:
            raise MemoryError(f"a kernel needed more than {self.capacity} bytes")
        return None

    @cfunc
    @nogil
    def grow(self, needed: Size) -> Flag:
        capacity = min(max(needed, 2 * self.capacity), self.limit)
        data = realloc(self.data, capacity + 1) if needed <= capacity else cython.NULL
        if data == cython.NULL:
            self.overflowed = True
            return False
        self.data = cast(cython.p_uchar, data)
        self.capacity = capacity
        return True

    @cfunc
    @inline
    @nogil
    def room(self, size: Size) -> Flag:
        """Make room for so many more bytes, and return whether that could be done."""
        return self.size + size <= self.capacity or self.grow(self.size + size)

    @cfunc
    @inline
    @nogil
    def put(self, source: cython.p_const_void, size: Size) -> Void:
        if self.room(size):
            memcpy(self.data + self.size, source, size)
            self.size += size

    @cfunc
    @inline
    @nogil
    def put_text(self, text: Text) -> Void:
        self.put(text.start, text.size)

    @cfunc
    @inline
    @nogil
    def put_ascii(self, text: cython.p_const_char) -> Void:
        self.put_text(ascii_text(text))

    @cfunc
    @inline
    @nogil
    def put_byte(self, value: U8) -> Void:
        self.put(address(value), 1)

    @cfunc
    @inline
    @nogil
    def put_u32(self, value: U32) -> Void:
        self.put(address(value), 4)

    @cfunc
    @inline
    @nogil
    def put_u64(self, value: U64) -> Void:
        self.put(address(value), 8)

    @cfunc
    @inline
    @nogil
    def replace_last(self, value: U8) -> Void:
        if self.size:
            self.data[self.size - 1] = value

    @cfunc
    @nogil
    def put_zeros(self, size: Size) -> Void:
        if self.room(size):
            memset(self.data + self.size, 0, size)
            self.size += size

    @cfunc
    @inline
    @nogil
    def put_varint(self, value: U64) -> Void:
        if self.room(1 if value < 128 else 10):
            self.size = write_varint(self.data + self.size, value) - self.data

    @cfunc
    @inline
    @nogil
    def open_length(self) -> Size:
        """Leave room for the length of what follows, and return where that starts, for `close_length`."""
        self.put_byte(0)
        return self.size

    @cfunc
    @inline
    @nogil
    def close_length(self, start: Size) -> Void:
        """Write the length of all since `start`. If that needs more than its one byte, the content moves up."""
        size = self.size - start
        if self.overflowed:
            return
        if size >= 128:
            wider = varint_size(size) - 1
            if not self.room(wider):
                return
            memmove(self.data + start + wider, self.data + start, size)
            self.size += wider
        write_varint(self.data + start - 1, size)

    @cfunc
    @inline
    @nogil
    def since(self, start: Size) -> Text:
        return Text(self.data + start, self.size - start)
