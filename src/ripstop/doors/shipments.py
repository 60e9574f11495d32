"""Turns the shipments of Ripstop's own senders and copiers into Batches, within a lease of memory."""

import re
from functools import partial

from msgspec.structs import replace

from ripstop.doors.compression import too_large
from ripstop.errors import BadInput
from ripstop.limits import REQUEST_COPIES_MAX
from ripstop.memory.ledger import Lease
from ripstop.otlp.batch import Batch, Signal, admit
from ripstop.protocol.shipment import Origin, Shipment

AGENT_MARK = re.compile(r"(\d{1,18}:[0-9a-f]{8})?")


def admit_shipments(shipments: list[Shipment], size_max: int, lease: Lease) -> list[Batch]:
    """Check each shipment and return its Batch. The lease must cover them, and it may wait for more memory.

    A shipment may have been acknowledged already, by an agent or another store, so unknown fields never refuse one.
    """
    held = lease.size
    batches = []
    for shipment in shipments:
        if len(shipment.payload) > size_max:
            raise too_large(size_max)
        before_rewriting = partial(lease.require, held + (REQUEST_COPIES_MAX - 1) * len(shipment.payload))
        batch = admit(Signal[shipment.signal], shipment.payload, size_max, before_rewriting)
        batch.origin = _origin_of(shipment)
        batch.received = shipment.received
        if batch.patch:
            held += len(batch.payload) + len(batch.patch)
        batches.append(batch)
    return batches


def _origin_of(shipment: Shipment) -> Origin:
    """An agent's mark is worked out here, so that it cannot give other bytes the same one."""
    origin = shipment.origin
    if not origin.clock:
        return origin
    if not (origin.node and origin.stream and AGENT_MARK.fullmatch(origin.previous)):
        raise BadInput("an agent's Batch needs a node, a stream, and the mark that it follows")
    return replace(origin, mark=shipment.numbered())
