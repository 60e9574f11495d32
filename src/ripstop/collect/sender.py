"""Sends one stream's Batches, several to a sync, each moving the stream's mark."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Self

from msgspec.structs import replace

from ripstop.client.client import Client
from ripstop.errors import Unavailable, Unreachable
from ripstop.protocol.shipment import SHIPMENT_BYTES, SHIPMENTS_MAX, Shipment

RETRY_S = 2


class Sender:
    """One request is under way while the next fills. A stream without a name has no identity, and so no marks."""

    def __init__(self, client: Client, stream: str, mark: str, tell: Callable[[str], None]) -> None:
        self._client, self._stream, self._tell = client, stream, tell
        self._waiting: list[Shipment] = []
        self._waiting_bytes, self._mark = 0, mark
        self._under_way: Future[None] | None = None
        self._ended = threading.Event()

    def add(self, shipment: Shipment, mark: str) -> None:
        if self._stream:
            shipment.origin = replace(shipment.origin, stream=self._stream, previous=self._mark, mark=mark)
        if len(self._waiting) == SHIPMENTS_MAX or self._waiting_bytes + len(shipment.payload) > SHIPMENT_BYTES:
            self._start()
        self._waiting.append(shipment)
        self._mark, self._waiting_bytes = mark, self._waiting_bytes + len(shipment.payload)

    def flush(self) -> None:
        """Return once all that was added is stored."""
        self._start()
        self._finish()

    def _start(self) -> None:
        """The thread is a daemon, so that Ctrl-C need not wait for a slow server."""
        self._finish()
        if self._waiting:
            self._under_way = Future()
            threading.Thread(target=self._send, args=(self._waiting, self._under_way), daemon=True).start()
            self._waiting, self._waiting_bytes = [], 0

    def _finish(self) -> None:
        """After a request has failed this always raises, so nothing is ever sent past a hole."""
        if self._under_way:
            self._under_way.result()

    def _send(self, shipments: list[Shipment], outcome: Future[None]) -> None:
        """Wait out a passing fault."""
        while True:
            try:
                self._client.link.send(shipments)
                return outcome.set_result(None)
            except Exception as error:
                if isinstance(error, Unreachable) or not isinstance(error, Unavailable) or self._ended.is_set():
                    return outcome.set_exception(error)
                self._tell(f"waiting: {error}")
                self._ended.wait(RETRY_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """What was read before a fault in the file is sound."""
        try:
            if error is None or isinstance(error, Exception):
                self.flush()
        finally:
            self._ended.set()
