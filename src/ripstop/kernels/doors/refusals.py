"""Why a door refuses a request that it could read: it is too large, or storing it would lose the sender's records."""

import cython
from cython import cclass, cfunc, declare, final, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import Code, FieldsMet, Flag, Size, Text, Void
from ripstop.kernels.otlp.schema import ENVELOPE

SIGNAL_COUNT = declare(Code, 3)
SIGNAL_NAMES = ["logs", "metrics", "traces"]  # as OTLP's paths have them


def check_size(out: Buffer) -> None:
    """Raise TooLarge if the request outgrew its limit as it was turned into OTLP."""
    if out.overflowed:
        raise errors.TooLarge(f"as OTLP's protobuf, the request is larger than {out.limit} bytes")


def wrong_signal(sent: int, expected: int) -> Exception:
    name = SIGNAL_NAMES[sent]
    return errors.BadInput(
        f"expected {SIGNAL_NAMES[expected]}, but this OTLP request holds {name}; send it to /v1/{name}"
    )


@final
@cclass
class SkippedFields:
    """Judges whether the unknown fields of an OTLP request, which must be skipped, were the sender's records.

    They were if a record has nothing else, or if they are all that could hold records in an envelope. An envelope that
    has known fields too may be from a later version of OTLP, so it counts only if the whole request has no records.
    """

    records: Size
    message: cython.int  # in which `field` was skipped
    field: Text
    certain: Flag

    @cfunc
    @nogil
    def note(self, message: cython.int, role: cython.int, met: FieldsMet) -> Void:
        """Take account of a record or an envelope that had an unknown field."""
        if self.certain or met.children:
            return
        may_hold_records: Flag = role == ENVELOPE and met.unknown_holder.size > 0
        if met.known and not may_hold_records:
            return
        self.certain = not met.known and (may_hold_records or role != ENVELOPE)
        if self.certain or not self.field.size:
            self.message = message
            self.field = met.unknown_holder if may_hold_records else met.unknown

    @cfunc
    @nogil
    def held_records(self) -> Flag:
        return self.certain or (self.field.size > 0 and self.records == 0)
