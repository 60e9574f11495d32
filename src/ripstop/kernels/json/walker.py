"""Steps through the JSON of a request, and says where it is malformed."""

import cython
from cython import address, cclass, cfunc, final, inline, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import ascii_text, text_of
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import Cursor, Flag, Input, Text
from ripstop.kernels.json.tokens import BARE, END, QUOTED, finish_value, next_token, token_text


@cclass
class JsonWalker:
    """The base of the readers of JSON requests. It remembers what was expected where the reading first failed.

    A step to a key or an item passes its value's first token. It gives False at the end, and after any failure.
    """

    cursor: Cursor
    expected: cython.p_const_char

    def begin(self, request: Input) -> None:
        self.cursor = enter(text_of(request))

    def finish(self, format: str, request: Input) -> None:
        """Raise BadInput unless the whole request has been read without a failure."""
        if self.expected == cython.NULL and self.step() != END:
            self.fail(b"the end of the request")
        if self.expected != cython.NULL:
            place = self.cursor.start - text_of(request).start
            raise errors.BadInput(f"this is not {format}: expected {self.expected.decode()} at byte {place}")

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
        if self.expected == cython.NULL:
            self.expected = expected
        return False

    @final
    @cfunc
    @nogil
    def fail_at(self, earlier: Cursor, expected: cython.p_const_char) -> Flag:
        """Fail for a value that has been passed already."""
        if self.expected == cython.NULL:
            self.cursor = earlier
        return self.fail(expected)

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
        return self.has_more(ord("}"), b"a comma or }") and self.take_key(key)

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
        if self.cursor.kind != ord("["):
            return self.fail(b"an array")
        return self.step() != ord("]")

    @final
    @cfunc
    @inline
    @nogil
    def next_item(self) -> Flag:
        return self.has_more(ord("]"), b"a comma or ]")

    @final
    @cfunc
    @inline
    @nogil
    def has_more(self, closing: cython.int, expected: cython.p_const_char) -> Flag:
        if self.expected != cython.NULL or self.step() == closing:
            return False
        if self.cursor.kind != ord(","):
            return self.fail(expected)
        self.step()
        return True
