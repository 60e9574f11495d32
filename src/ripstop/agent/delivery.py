"""Sends the spool to the server in order. Each Batch names the mark that it follows, so none is stored twice."""

import logging
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from itertools import chain, takewhile

from msgspec import Struct
from msgspec.structs import replace

from ripstop.agent.spool import Spool
from ripstop.client.client import Client
from ripstop.errors import Conflict, RipstopError
from ripstop.otlp.batch import Batch
from ripstop.protocol.shipment import SHIPMENT_BYTES, SHIPMENTS_MAX, Origin, Shipment

KEY = "delivery"
RETRY_S_MIN, RETRY_S_MAX = 0.1, 5
log = logging.getLogger(__name__)


class Frontier(Struct, frozen=True):
    """All below `number` in the spool is on the server, whose stream then stood at `mark`."""

    stream: str  # of this node and generation
    mark: str = ""
    number: int = 0


class Delivery:
    def __init__(self, spool: Spool, client: Client, focusable: bool, focus: Callable[[float], None]) -> None:
        self._spool, self._client, self._focusable, self._focus = spool, client, focusable, focus
        self.finishing = threading.Event()
        self._frontier = spool.get(KEY, Frontier) or Frontier("")
        self._trouble, self._retry_s = "", RETRY_S_MIN

    def run(self) -> None:
        """After any fault it is unknown what the server has, so each attempt begins by asking."""
        while True:
            try:
                self._find_place()
                return self._deliver()
            except (RipstopError, OSError) as error:
                if str(error) != self._trouble:
                    log.warning("delivery waits, and the spool keeps all: %s", error)
                self._trouble, self._retry_s = str(error), min(2 * self._retry_s, RETRY_S_MAX)
                if self.finishing.wait(self._retry_s * random.uniform(0.5, 1)):  # or a fleet would return as one
                    return None

    def _find_place(self) -> None:
        if not (stream := self._frontier.stream):
            return self._begin_generation()
        mark, reached = self._client.marks(stream).get(stream, ""), self._frontier
        batches = chain.from_iterable(takewhile(bool, self._spool.follow(reached.number)))
        while _sequence(reached.mark) < _sequence(mark) and (batch := next(batches, None)):
            reached = self._step(reached, batch)[1]
        if reached.mark == mark:
            return self._advance(reached)
        behind = _sequence(mark) < _sequence(self._frontier.mark)
        self._spool.report(
            "the server no longer has all that it acknowledged, as after a restore; the agent began a new generation"
            if behind
            else "the server has other Batches under this agent's numbers, as when its state is copied or restored; "
            "the agent began a new generation, and lines may be repeated",
            None if behind else time.time_ns(),
        )
        return self._begin_generation()

    def _begin_generation(self) -> None:
        frontier = Frontier(f"agent {self._spool.node} {secrets.token_hex(8)}", "", self._frontier.number)
        self._spool.note(KEY, frontier)
        if not self._spool.save():
            raise Conflict("a new generation cannot begin until the spool can be written")
        self._frontier = frontier

    def _deliver(self) -> None:
        for batches in self._spool.follow(self._frontier.number):
            for shipments, reached in self._requests(batches):
                if shipments:
                    self._focus(self._client.link.send(shipments).focus_s)
                    if self._trouble:
                        log.info("delivery goes on")
                    self._trouble, self._retry_s = "", RETRY_S_MIN
                self._advance(reached)
                if shipments:
                    self._spool.release(reached.number)
            if not batches and self.finishing.is_set():
                return
            if not batches:
                self._spool.wait_for(self._frontier.number, 1)

    def _requests(self, batches: list[Batch]) -> Iterator[tuple[list[Shipment], Frontier]]:
        shipments, size, reached = list[Shipment](), 0, self._frontier
        for batch in batches:
            if 0 < reached.number < batch.number:
                self._spool.report(f"{batch.number - reached.number} Batches were damaged in the agent's spool")
            if shipments and (len(shipments) == SHIPMENTS_MAX or size + len(batch.payload) > SHIPMENT_BYTES * 0.9):
                yield shipments, reached
                shipments, size = [], 0
            shipment, reached = self._step(reached, batch)
            shipments += [shipment] if shipment else []
            size += len(batch.payload)
        yield shipments, reached

    def _step(self, frontier: Frontier, batch: Batch) -> tuple[Shipment | None, Frontier]:
        if not batch.origin.node:
            return None, replace(frontier, number=batch.number + 1)
        origin = Origin(
            batch.origin.node, frontier.stream, frontier.mark, "", batch.origin.gaps, time.time_ns(), self._focusable
        )
        shipment = Shipment(batch.signal.name, bytes(batch.payload), origin)
        return shipment, Frontier(frontier.stream, shipment.numbered(), batch.number + 1)

    def _advance(self, frontier: Frontier) -> None:
        if frontier.mark != self._frontier.mark:
            self._spool.note(KEY, frontier)
        self._frontier = frontier


def _sequence(mark: str) -> int:
    return int(mark.partition(":")[0] or 0)
