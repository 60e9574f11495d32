"""Sends one stream's Batches, several to a sync, each moving the stream's mark."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, Self

from msgspec.structs import replace

from ripstop.client.client import Client
from ripstop.collect.pieces import LASTING_REFUSALS, WHOLE, Pieces, is_first_piece
from ripstop.errors import Forbidden, RipstopError, Unavailable, Unreachable
from ripstop.otlp.batch import Signal
from ripstop.protocol.shipment import SHIPMENT_BYTES, SHIPMENTS_MAX, Gap, Shipment

RETRY_S = 2


class StreamPosition(NamedTuple):
    """A stream's mark, taken apart. While a Batch goes in pieces, the mark also names those that are still to come."""

    reached: str = ""  # the mark after the last Batch that was begun
    before: str = ""  # if that is unfinished, the mark before it
    pending: tuple[str, ...] = ()

    @classmethod
    def parse(cls, mark: str) -> "StreamPosition":
        if "\t" not in mark:
            return cls(mark)
        reached, before, *pending = mark.split("\t")
        return cls(reached, before, tuple(pending))

    @property
    def mark(self) -> str:
        return "\t".join((self.reached, self.before, *self.pending)) if self.pending else self.reached


class Sender:
    """Sends one request while the next fills. A stream without a name has no identity, and so no marks.

    If the stream stands inside a Batch, that Batch must be the first to be added.
    """

    def __init__(self, client: Client, stream: str, position: StreamPosition, tell: Callable[[str], None]) -> None:
        self.dropped = 0  # records that the server refused, each of which left a gap
        self._client = client
        self._stream = stream
        self._position = position
        self._tell = tell
        self._waiting: list[Shipment] = []
        self._waiting_bytes = 0
        self._under_way: Future[None] | None = None
        self._ended = threading.Event()

    def add(self, shipment: Shipment, mark: str) -> None:
        position = self._position
        self._position = StreamPosition(mark)
        if self._stream:
            shipment.origin = replace(shipment.origin, stream=self._stream, previous=position.mark, mark=mark)
        if position.pending:
            self._send_in_pieces(shipment, position.before, position.pending)
            return
        if len(self._waiting) == SHIPMENTS_MAX or self._waiting_bytes + len(shipment.payload) > SHIPMENT_BYTES:
            self._start()
        self._waiting.append(shipment)
        self._waiting_bytes += len(shipment.payload)

    def flush(self) -> None:
        """Return once all that was added is stored."""
        self._start()
        self._finish()

    def _start(self) -> None:
        """Start a request of all that waits. Its thread is a daemon, so that Ctrl-C need not wait for the server."""
        self._finish()
        if self._waiting:
            self._under_way = Future()
            threading.Thread(target=self._deliver, args=(self._waiting, self._under_way), daemon=True).start()
            self._waiting = []
            self._waiting_bytes = 0

    def _finish(self) -> None:
        """Wait for the request under way. Once one has failed this always raises, so nothing is sent past a hole."""
        if self._under_way:
            self._under_way.result()

    def _deliver(self, shipments: list[Shipment], result: Future[None]) -> None:
        try:
            try:
                self._send(shipments)
            except LASTING_REFUSALS:
                for shipment in shipments:
                    self._send_in_pieces(shipment, shipment.origin.previous, WHOLE)
            result.set_result(None)
        except Exception as error:
            result.set_exception(error)

    def _send_in_pieces(self, shipment: Shipment, before: str, pending: tuple[str, ...]) -> None:
        """Send these pieces of a Batch one by one, and the halves of each that is refused."""
        pieces = Pieces(Signal[shipment.signal], shipment.payload, shipment.received)
        origin = shipment.origin
        while pending:
            name = pending[0]
            later = pending[1:]
            mark = StreamPosition(shipment.origin.mark, before, later).mark if self._stream else ""
            origin = replace(origin, mark=mark, gaps=shipment.origin.gaps if is_first_piece(name) else ())
            piece = replace(shipment, payload=pieces.payload(name), origin=origin)
            try:
                self._send([piece])
            except LASTING_REFUSALS as refusal:
                if halved := pieces.split(pending, refusal):
                    pending = halved
                    continue
                self._send_gap(piece, pieces.gap_for(name, str(refusal), origin.node or None), refusal)
            pending = later
            origin = replace(origin, previous=mark)

    def _send_gap(self, piece: Shipment, gap: Gap, refusal: RipstopError) -> None:
        """Send a gap in place of a piece. If even that is refused, nothing is dropped and the import stops there."""
        try:
            self._send([replace(piece, payload=b"", origin=replace(piece.origin, gaps=(*piece.origin.gaps, gap)))])
        except (*LASTING_REFUSALS, Forbidden):
            raise refusal from None
        self.dropped += 1

    def _send(self, shipments: list[Shipment]) -> None:
        """Send one request, waiting out a passing fault."""
        while True:
            try:
                self._client.link.send(shipments)
                return
            except Unavailable as error:
                if isinstance(error, Unreachable) or self._ended.is_set():
                    raise
                self._tell(f"waiting: {error}")
                self._ended.wait(RETRY_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Store what was added, even after a fault in the file: what was read before that is sound."""
        try:
            if error is None or isinstance(error, Exception):
                self.flush()
        finally:
            self._ended.set()
