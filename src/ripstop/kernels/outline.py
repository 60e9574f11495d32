"""An outline is a request in which each run of records is replaced by its count, under the same field number."""

import cython
from cython import address, cclass, cfunc, final, nogil

from ripstop.kernels.buffer import BRIEF_BYTES, Buffer, text_of
from ripstop.kernels.c import Bytes, Filled, Flag, Input, Size, Text, Void
from ripstop.kernels.records import Records
from ripstop.kernels.schema import ENVELOPE, RECORD, rule_at
from ripstop.kernels.wire import (
    VARINT,
    advance,
    advance_in_run,
    enter,
    open_field,
    payload,
    put_number,
    put_sized,
    whole_field,
)


@final
@cclass
class Outliner:
    """Copies envelopes, and either takes their records out, into `extents`, or puts `records` in."""

    out: Buffer
    base: Bytes
    extents: Buffer
    records: Records
    placed: Size

    @cfunc
    @nogil
    def copy(self, message: cython.int, text: Text) -> Void:
        cursor = enter(text)
        while advance(field := address(cursor)):
            rule = rule_at(message, field)
            if rule.role == ENVELOPE:
                mark = open_field(self.out, cursor.number)
                self.copy(rule.child, payload(field))
                self.out.close_length(mark)
            elif rule.role != RECORD:
                self.out.put_text(whole_field(field))
            elif self.records is not None:
                last: Size = min(self.placed + cursor.value, self.records.count)
                while self.placed < last:
                    put_sized(self.out, cursor.number, self.records.get(self.placed))
                    self.placed += 1
            else:
                first = self.extents.size
                more: Flag = True
                while more:
                    self.extents.put_u32(cursor.start - self.base)
                    self.extents.put_u32(cursor.value)
                    more = advance_in_run(field)
                put_number(self.out, cursor.number, VARINT, (self.extents.size - first) // 8)

    def run(self, root: cython.int, source: Input) -> Filled:
        self.base = text_of(source).start
        if self.out.capacity + source.shape[0] < BRIEF_BYTES:
            self.copy(root, text_of(source))
        else:
            with nogil:
                self.copy(root, text_of(source))
        return self.out


def split_request(root: cython.int, request: object) -> tuple[bytes, Records]:
    outliner = Outliner()
    outliner.out, outliner.extents = Buffer(), Buffer()
    return bytes(outliner.run(root, request)), Records(request, outliner.extents)


def join_request(root: cython.int, outline: bytes, records: Records) -> Filled:
    outliner = Outliner()
    outliner.records, outliner.out = records, Buffer(len(records.data) + len(outline) + 64)
    return outliner.run(root, outline)
