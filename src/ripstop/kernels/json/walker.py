"""What the kernels that turn JSON into protobuf share: steps through it that say where it is malformed."""

import cython
from cython import address, cclass, cfunc, final, inline, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import Cursor, Flag, Input, Size, Text
from ripstop.kernels.json.tokens import BARE, END, QUOTED, finish_value, next_token, token_text


@cclass
class JsonWalker:
    """A step to a key or an item passes its value's first token. It gives False at the end, and after any failure."""

    cursor: Cursor
    out: Buffer
    expected: cython.p_const_char  # where it first failed

    def begin(self, request: Input, size_max: Size) -> None:
        self.out, self.cursor = Buffer(request.shape[0], size_max), enter(text_of(request))

    def finish(self, form: str, request: Input) -> bytes:
        if self.out.overflowed:
            raise errors.TooLarge(f"as OTLP's protobuf, the request is larger than {self.out.limit} bytes")
        if self.expected == cython.NULL and self.step() != END:
            self.fail(b"the end of the request")
        if self.expected != cython.NULL:
            place = self.cursor.start - text_of(request).start
            raise errors.BadInput(f"this is not {form}: expected {self.expected.decode()} at byte {place}")
        return self.out.to_bytes()

    @final
    @cfunc
    @inline
    @nogil
    def step(self) -> cython.int:
        return next_token(address(self.cursor))

    @final
    @cfunc
    @inline
    @nogil
    def fail(self, expected: cython.p_const_char) -> Flag:
        self.expected = self.expected if self.expected != cython.NULL else expected
        return False

    @final
    @cfunc
    @inline
    @nogil
    def is_word(self, word: cython.p_const_char) -> Flag:
        return self.cursor.kind == BARE and same_text(token_text(address(self.cursor)), ascii_text(word))

    @final
    @cfunc
    @inline
    @nogil
    def skip(self) -> Flag:
        return finish_value(address(self.cursor)) or self.fail(b"a value")

    @final
    @cfunc
    @inline
    @nogil
    def first_key(self, key: cython.pointer[Text]) -> Flag:
        if self.cursor.kind != ord("{"):
            return self.fail(b"an object")
        return self.step() != ord("}") and self.take_key(key)

    @final
    @cfunc
    @inline
    @nogil
    def next_key(self, key: cython.pointer[Text]) -> Flag:
        return self.goes_on(ord("}"), b"a comma or }") and self.take_key(key)

    @final
    @cfunc
    @inline
    @nogil
    def take_key(self, key: cython.pointer[Text]) -> Flag:
        if self.cursor.kind != QUOTED:
            return self.fail(b"a key in quotes")
        key[0] = token_text(address(self.cursor))
        if self.step() != ord(":"):
            return self.fail(b"a colon")
        self.step()
        return True

    @final
    @cfunc
    @inline
    @nogil
    def first_item(self) -> Flag:
        return self.step() != ord("]") if self.cursor.kind == ord("[") else self.fail(b"an array")

    @final
    @cfunc
    @inline
    @nogil
    def next_item(self) -> Flag:
        return self.goes_on(ord("]"), b"a comma or ]")

    @final
    @cfunc
    @inline
    @nogil
    def goes_on(self, closing: cython.int, expected: cython.p_const_char) -> Flag:
        if self.expected != cython.NULL or self.step() == closing:
            return False
        if self.cursor.kind != ord(","):
            return self.fail(expected)
        self.step()
        return True
