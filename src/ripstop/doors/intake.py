"""Turns a request's body, in any format and encoding, into a Batch, within a lease of memory."""

from typing import NamedTuple

from ripstop.doors.compression import inflate, inflate_snappy, too_large
from ripstop.doors.decoders import OTLP_PROTOBUF, Decoder
from ripstop.limits import REQUEST_COPIES_MAX
from ripstop.memory.ledger import Lease
from ripstop.otlp.batch import Batch, Signal, admit


class RawRequest(NamedTuple):
    """A request as a door read it."""

    signal: Signal
    body: bytes
    encoding: str = ""  # HTTP's Content-Encoding
    decoder: Decoder = OTLP_PROTOBUF

    @property
    def may_grow(self) -> bool:
        """Whether it must be inflated or converted, so that the size of its Batch is not yet known."""
        return bool(self.encoding) or self.decoder.to_otlp is not None


def decode_request(request: RawRequest, size_max: int, lease: Lease) -> Batch:
    """Inflate, convert and check a request, or raise the error that refuses it. It may wait for memory."""
    decoder = request.decoder
    body = request.body
    if request.encoding:
        body = inflate(body, request.encoding, size_max, lease)
    if len(body) > size_max:
        raise too_large(size_max)
    if decoder.snappy:
        body = inflate_snappy(body, size_max, lease, held=len(request.body))
    if decoder.to_otlp:
        lease.require(min(len(request.body) + decoder.growth * len(body), REQUEST_COPIES_MAX * size_max))
        body = decoder.to_otlp(request.signal, body, size_max)
    return admit(
        request.signal, body, size_max, lambda: lease.require(REQUEST_COPIES_MAX * len(body)), decoder.validate
    )
