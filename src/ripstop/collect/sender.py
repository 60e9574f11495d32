"""Sends one stream's Batches, several to a sync, each moving the stream's mark."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from ripstop.client.client import Client
from ripstop.errors import Unavailable, Unreachable
from ripstop.shipment import SHIPMENT_BYTES, SHIPMENTS_MAX, Shipment

RETRY_S = 2


class Sender:
    """A stream without a name has no identity, and so no marks."""

    def __init__(self, client: Client, stream: str, tell: Callable[[str], None]) -> None:
        self._client, self._stream, self._tell = client, stream, tell
        self._waiting: list[Shipment] = []
        self._waiting_bytes = 0
        self.mark: str = client.call("mark", {"stream": stream})["mark"] if stream else ""

    def add(self, shipment: Shipment, mark: str) -> None:
        if self._stream:
            shipment.origin = replace(shipment.origin, stream=self._stream, previous=self.mark, mark=mark)
        if len(self._waiting) == SHIPMENTS_MAX or self._waiting_bytes + len(shipment.payload) > SHIPMENT_BYTES:
            self.flush()
        self._waiting.append(shipment)
        self.mark, self._waiting_bytes = mark, self._waiting_bytes + len(shipment.payload)

    def flush(self) -> None:
        """Wait out a passing fault."""
        while self._waiting:
            try:
                self._client.link.send(self._waiting)
                self._waiting, self._waiting_bytes = [], 0
            except Unreachable:
                raise
            except Unavailable as error:
                self._tell(f"waiting: {error}")
                time.sleep(RETRY_S)
