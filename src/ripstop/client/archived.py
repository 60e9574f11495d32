"""A link to an archive, as it was when it was opened. It only reads."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from ripstop.archive.bucket import archive_url
from ripstop.archive.union import Union
from ripstop.errors import BadInput
from ripstop.protocol.shipment import Item, Receipt, Shipment
from ripstop.query.caller import Budgeted
from ripstop.query.execute.executor import LOCAL
from ripstop.store.operations import OPERATIONS, Question, parse_request
from ripstop.store.settings import Settings


class ArchiveLink:
    is_remote = False

    def __init__(self, url: str, cluster: str | None) -> None:
        self._budgeted = Budgeted()
        self._opened = ExitStack()
        self._snapshot = Union(archive_url(url), self._budgeted.cache).snapshot()
        self._executor = LOCAL
        if cluster:
            from ripstop.archive.cluster import DaskExecutor

            servers = tuple(reach.server for reach in self._snapshot.reaches)
            self._executor = self._opened.enter_context(closing(DaskExecutor(cluster, servers)))

    def call(self, name: str, request: dict[str, Any], method: str = "POST") -> bytes:
        operation = OPERATIONS[name]
        if not isinstance(operation.run, Question) or name == "tail":
            raise _read_only()
        asked = parse_request(msgspec.json.encode(request), operation.request)
        with self._budgeted.querying():
            return operation.run.encoded(self._snapshot, asked, Settings(), self._executor)

    def stream(self, name: str, request: dict[str, Any]) -> Iterator[Item]:
        raise _read_only()

    def send(self, shipments: list[Shipment]) -> Receipt:
        raise _read_only()

    def close(self) -> None:
        self._opened.close()


def _read_only() -> BadInput:
    return BadInput("an archive only answers questions; for anything else use its server, or `ripstop restore`")
