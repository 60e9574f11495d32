"""A link to a store that this process holds."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ripstop.doors.shipments import admit_shipments
from ripstop.protocol.shipment import Item, Receipt, Shipment
from ripstop.store.operations import begin, perform
from ripstop.store.store import Store


class LocalLink:
    is_remote = False

    def __init__(self, store: Store) -> None:
        self.store = store

    def call(self, name: str, request: dict[str, Any], method: str = "POST") -> bytes:
        return perform(self.store, name, msgspec.json.encode(request))

    def stream(self, name: str, request: dict[str, Any]) -> Iterator[Item]:
        yield from begin(self.store, name, msgspec.json.encode(request))

    def send(self, shipments: list[Shipment]) -> Receipt:
        store = self.store
        with store.ledger.lease("intake") as lease:
            batches = admit_shipments(shipments, store.settings.request_bytes_max, lease)
            for refusal in filter(None, store.append(batches)):
                raise refusal
        store.sealer.keep_pace()  # it ends with this process
        return store.focus.receipt_for(shipments)

    def close(self) -> None:
        self.store.close()
