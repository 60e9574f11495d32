"""A Batch is one accepted request. Here a request is checked and becomes one, and gives back its exact bytes."""

from collections.abc import Callable
from enum import IntEnum

from msgspec import Struct

from ripstop import kernels
from ripstop.errors import RipstopError
from ripstop.otlp.patch import apply_patch, make_patch
from ripstop.protocol.shipment import ANONYMOUS, Origin


class Signal(IntEnum):
    """A kind of telemetry. The values are the request messages' places in the kernels' schema."""

    logs = 0
    metrics = 1
    spans = 2


Validate = Callable[[Signal, bytes], kernels.Validator]


class Batch(Struct, gc=False):
    """One accepted request: the unit in which data is acknowledged, journalled and exported."""

    signal: Signal
    payload: bytes | memoryview  # always regular: see kernels/otlp/validate.py
    patch: bytes = b""  # turns the payload into what was sent, where that was not regular
    origin: Origin = ANONYMOUS
    number: int = 0
    received: int = 0
    crc: int = 0  # of what was sent, if that is known already
    records: int = 0  # this and the next two are known only as it arrives
    repaired_texts: int = 0
    token: str = ""  # the name of the one that sent it

    def exact(self) -> bytes | memoryview:
        """Return the request byte for byte as it was sent."""
        return apply_patch(self.payload, self.patch) if self.patch else self.payload


def admit(
    signal: Signal,
    request: bytes,
    size_max: int,
    before_rewriting: Callable[[], None] = lambda: None,
    validate: Validate = kernels.Validator,
) -> Batch:
    """Make a Batch of OTLP protobuf. Raise BadInput or TooLarge for a request that could not be sealed and queried.

    An irregular request is rewritten, which takes memory that `before_rewriting` can reserve.
    """
    sent = validate(signal, request)
    if not sent.irregular:
        return Batch(signal, request, records=sent.records)
    before_rewriting()
    payload = kernels.regularise(signal, request, size_max)
    rewritten = kernels.Validator(signal, payload)  # it also holds the repaired text to the limits
    if rewritten.irregular:
        raise RipstopError("a request stayed irregular when rewritten; this is a bug in Ripstop")
    patch = make_patch(payload, request)
    return Batch(signal, payload, patch, records=rewritten.records, repaired_texts=sent.broken_texts)
