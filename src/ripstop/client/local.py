"""A link to a store that this process holds."""

from pathlib import Path
from typing import Any

import msgspec

from ripstop.otlp.batch import ANONYMOUS, Origin, Signal
from ripstop.store.intake import Parcel, unwrap
from ripstop.store.operations import perform
from ripstop.store.store import Store


class LocalLink:
    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)

    def call(self, name: str, request: dict[str, Any], method: str = "POST") -> bytes:
        return perform(self.store, name, msgspec.json.encode(request))

    def send(self, signal: str, payload: bytes, origin: dict[str, str]) -> None:
        store, parcel = self.store, Parcel(Signal[signal], payload, origin=Origin(**origin) if origin else ANONYMOUS)
        with store.ledger.lease("intake") as lease:
            if refusal := store.append([unwrap(parcel, store.settings.request_bytes_max, lease)])[0]:
                raise refusal
        if len(closed := store.journal.closed) > 1:  # keep pace with the sealer, which ends with this process
            store.sealer.drain(closed[1].first_batch)

    def close(self) -> None:
        self.store.close()
