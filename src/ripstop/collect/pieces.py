"""Gets a Batch past a server that refuses it for good: in smaller and smaller pieces, and at worst as a gap.

A piece is named by the halves that lead to it: "" is the whole Batch, and "01" the second half of its first half. A
sender that notes the names of the pieces still to send can therefore go on after a crash, and send none twice.
"""

import time
from typing import TYPE_CHECKING

from ripstop.collect.times import time_range_of
from ripstop.errors import BadInput, RipstopError, TooLarge
from ripstop.otlp.batch import Batch, Signal
from ripstop.protocol.shipment import Gap

if TYPE_CHECKING:
    from ripstop.collect.halving import Halves

WHOLE = ("",)
# Answers that concern the Batch itself, so that sending it again can never succeed.
LASTING_REFUSALS = TooLarge, BadInput


class Pieces:
    """The pieces of one Batch, which are cut as they are asked for."""

    def __init__(self, signal: Signal, payload: bytes, received: int) -> None:
        self._signal = signal
        self._payload = payload
        self._received = received or time.time_ns()
        self._halves: dict[str, Halves | None] = {}  # of the pieces that lead to the one last asked for

    def payload(self, name: str) -> bytes:
        if not name:
            return self._payload
        halves = self._halves_of(name[:-1], may_cut_record=True)
        if halves is None:
            raise RipstopError("a Batch cannot be cut as it was before")
        return halves.first if name.endswith("0") else halves.second

    def split(self, pending: tuple[str, ...], refusal: RipstopError) -> tuple[str, ...] | None:
        """Replace the first of these pieces, which was refused, by its halves. Return None if it has none."""
        name, *later = pending
        if self._halves_of(name, may_cut_record=isinstance(refusal, TooLarge)) is None:
            del self._halves[name]
            return None
        return name + "0", name + "1", *later

    def gap_for(self, name: str, refusal: str, node: str | None) -> Gap:
        """Return the gap that stands for a piece that cannot be stored."""
        times = time_range_of(Batch(self._signal, self.payload(name), received=self._received))
        reason = f"a record was dropped, since the server refused it: {refusal}"
        return Gap(reason, times.earliest, times.latest, node, self._signal.name)

    def _halves_of(self, name: str, may_cut_record: bool) -> "Halves | None":
        from ripstop.collect.halving import halve  # it loads protobuf, which few senders ever need

        if name not in self._halves:
            halves = halve(self._signal, self.payload(name), may_cut_record)
            self._halves = {other: kept for other, kept in self._halves.items() if name.startswith(other)}
            self._halves[name] = halves
        return self._halves[name]


def is_first_piece(name: str) -> bool:
    """Is it the piece that carries its Batch's gaps?"""
    return "1" not in name
