"""Sends one stream's Batches, several to a sync, each moving the stream's mark."""

import time
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from ripstop.client.client import Client
from ripstop.errors import Unavailable, Unreachable
from ripstop.shipment import SHIPMENT_BYTES, SHIPMENTS_MAX, Shipment

RETRY_S = 2


class Sender:
    """A stream without a name has no identity, and so no marks."""

    def __init__(self, client: Client, stream: str, mark: str, tell: Callable[[str], None]) -> None:
        self._client, self._stream, self._tell = client, stream, tell
        self._waiting: list[Shipment] = []
        self._waiting_bytes, self._sending = 0, False
        self._mark = mark

    def add(self, shipment: Shipment, mark: str) -> None:
        if self._stream:
            shipment.origin = replace(shipment.origin, stream=self._stream, previous=self._mark, mark=mark)
        if len(self._waiting) == SHIPMENTS_MAX or self._waiting_bytes + len(shipment.payload) > SHIPMENT_BYTES:
            self.flush()
        self._waiting.append(shipment)
        self._mark, self._waiting_bytes = mark, self._waiting_bytes + len(shipment.payload)

    def flush(self) -> None:
        """Wait out a passing fault."""
        self._sending = True
        while self._waiting:
            try:
                self._client.link.send(self._waiting)
                self._waiting, self._waiting_bytes = [], 0
            except Unreachable:
                raise
            except Unavailable as error:
                self._tell(f"waiting: {error}")
                time.sleep(RETRY_S)
        self._sending = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """What was read before a fault in the file is sound."""
        if error is None or (isinstance(error, Exception) and not self._sending):
            self.flush()
