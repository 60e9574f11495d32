"""Many Batches' requests in one table, so that a kernel gives up the GIL once for them all."""

from collections.abc import Iterable
from typing import Any

import cython
from cython import address, cast, cclass, cfunc, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, text_of_held
from ripstop.kernels.base.types import Request, RequestRef, Size, Text


@final
@cclass
class Requests:
    """The payloads of some Batches, with what a kernel needs to know of each."""

    table: Buffer
    count: Size
    kept: list[object]  # all that the table points into

    def __init__(self, batches: Iterable[tuple[int, Any]]) -> None:
        """Take Batches, each with the offset of its payload in its file."""
        self.table = Buffer()
        self.kept = []
        for offset, batch in batches:
            payload = batch.payload
            node: bytes = batch.origin.node.encode()
            request = Request(
                text_of_held(payload), Text(node, len(node)), batch.signal, offset, batch.number, batch.received
            )
            self.table.put(address(request), cython.sizeof(Request))
            self.kept.append(payload)
            self.kept.append(node)
            self.count += 1
        self.table.check()

    @cfunc
    @inline
    @nogil
    def get(self, place: Size) -> RequestRef:
        return cast(RequestRef, self.table.data) + place
