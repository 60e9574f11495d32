"""Turns a request's body, in any format and encoding, into a Batch, within a lease of memory."""

from collections.abc import Callable

from msgspec import Struct

from ripstop.doors.compression import inflate, inflate_snappy, too_large
from ripstop.doors.decoders import OTLP_PROTOBUF, Decoder
from ripstop.errors import TooLarge
from ripstop.limits import REQUEST_COPIES_MAX
from ripstop.memory.ledger import Lease
from ripstop.otlp.batch import Batch, Signal, admit

CONVERSION_COPIES = 3  # the OTLP as it is written and as it is returned, and the kernel's own tables


class RawRequest(Struct, frozen=True, gc=False):
    """A request as a door read it."""

    signal: Signal
    body: bytes
    encoding: str = ""  # HTTP's Content-Encoding
    decoder: Decoder = OTLP_PROTOBUF

    @property
    def may_grow(self) -> bool:
        """Whether it must be inflated or converted, so that the size of its Batch is not yet known."""
        return bool(self.encoding) or self.decoder.to_otlp is not None


def inflated(request: RawRequest, size_max: int, lease: Lease) -> bytes:
    """Return the body without its Content-Encoding, or raise TooLarge."""
    body = inflate(request.body, request.encoding, size_max, lease) if request.encoding else request.body
    if len(body) > size_max:
        raise too_large(size_max)
    return body


def convert_within_lease(
    convert: Callable[[int], bytes], likely_size: int, size_max: int, lease: Lease, held: int
) -> bytes:
    """Convert a request that may stand for any amount of OTLP, under a limit that grows until that fits.

    `convert` takes the limit, and raises TooLarge past it. The lease must go on covering `held` bytes besides.
    """
    allowed = likely_size
    while True:
        allowed = min(allowed, size_max)
        lease.require(min(held + CONVERSION_COPIES * allowed, REQUEST_COPIES_MAX * size_max))
        try:
            return convert(allowed)
        except TooLarge:
            if allowed == size_max:
                raise
        allowed *= 4


def decode_request(request: RawRequest, size_max: int, lease: Lease) -> Batch:
    """Inflate, convert and check a request, or raise the error that refuses it. It may wait for memory."""
    decoder = request.decoder
    body = inflated(request, size_max, lease)
    if decoder.snappy:
        body = inflate_snappy(body, size_max, lease, held=len(request.body))
    if decoder.to_otlp:
        lease.require(min(len(request.body) + decoder.growth * len(body), REQUEST_COPIES_MAX * size_max))
        body = decoder.to_otlp(request.signal, body, size_max)
    return admit(
        request.signal, body, size_max, lambda: lease.require(REQUEST_COPIES_MAX * len(body)), decoder.validate
    )
