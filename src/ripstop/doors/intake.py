"""Turns a request's body, however it was wrapped, into a Batch, within a lease of memory."""

import re
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from ripstop import kernels
from ripstop.common.units import format_size
from ripstop.errors import BadInput, TooLarge, UnsupportedMedia
from ripstop.limits import REQUEST_COPIES_MAX, KiB
from ripstop.memory.ledger import Lease
from ripstop.otlp.batch import Batch, Signal, admit
from ripstop.protocol.shipment import Origin, Shipment

PUSH_GROWTH_MAX = 20  # an empty entry of two bytes becomes a record of 17, which is then copied
CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zstd": "zstd"}  # Arrow's gzip reads zlib's framing too


class Parcel(NamedTuple):
    signal: Signal
    body: bytes
    encoding: str = ""
    form: str = "protobuf"  # or json, loki-protobuf or loki-json


def too_large(size_max: int) -> TooLarge:
    return TooLarge(f"the request is larger than {format_size(size_max)}; send smaller batches, or raise --max-request")


def unwrap(parcel: Parcel, size_max: int, lease: Lease) -> Batch:
    """It may wait for memory."""
    body = inflate(parcel.body, parcel.encoding, size_max, lease) if parcel.encoding else parcel.body
    if len(body) > size_max:
        raise too_large(size_max)
    if parcel.form == "loki-protobuf":
        body = _unsnappy(body, size_max, lease, len(parcel.body))
    if parcel.form != "protobuf":
        growth = 3 if parcel.form == "json" else PUSH_GROWTH_MAX
        lease.require(min(len(parcel.body) + growth * len(body), REQUEST_COPIES_MAX * size_max))
        if parcel.form == "json":
            body = kernels.protobuf_of_json(parcel.signal, body, size_max)
        else:
            body = kernels.protobuf_of_push(body, parcel.form == "loki-json", size_max)
    return admit(parcel.signal, body, size_max, lambda: lease.require(REQUEST_COPIES_MAX * len(body)))


def _unsnappy(body: bytes, size_max: int, lease: Lease, held: int) -> bytes:
    """A block begins with its inflated size."""
    head = re.match(rb"[\x80-\xff]{0,4}[\0-\x7f]", body)
    size = sum((byte & 127) << 7 * place for place, byte in enumerate(head[0])) if head else 0
    if size > size_max:
        raise too_large(size_max)
    lease.require(held + len(body) + size)
    try:
        return pa.decompress(body, size, "snappy", asbytes=True)  # type: ignore[no-any-return]
    except OSError:
        raise BadInput("the body is not snappy; JSON needs `Content-Type: application/json`") from None


def unpack(shipments: list[Shipment], size_max: int, lease: Lease) -> list[Batch]:
    """The lease must cover the shipments. It may wait for more memory."""
    held, batches = lease.size, []
    for shipment in shipments:
        if len(shipment.payload) > size_max:
            raise too_large(size_max)
        rewriting = partial(lease.require, held + (REQUEST_COPIES_MAX - 1) * len(shipment.payload))
        batch = admit(Signal[shipment.signal], shipment.payload, size_max, rewriting)
        batch.origin, batch.received = _origin_of(shipment), shipment.received
        held += (len(batch.payload) + len(batch.patch)) * bool(batch.patch)
        batches.append(batch)
    return batches


def _origin_of(shipment: Shipment) -> Origin:
    """An agent's mark is worked out here, so that it cannot give other bytes the same one."""
    origin = shipment.origin
    if not origin.clock:
        return origin
    if not (origin.node and origin.stream and re.fullmatch(r"(\d{1,18}:[0-9a-f]{8})?", origin.previous)):
        raise BadInput("an agent's Batch needs a node, a stream, and the mark that it follows")
    return replace(origin, mark=shipment.numbered())


def inflate(body: bytes, encoding: str, size_max: int, lease: Lease) -> bytes:
    if encoding not in CODECS:
        raise UnsupportedMedia(f"the encoding {encoding!r} is not one of gzip, deflate and zstd")
    parts, size = [], 0
    try:
        with pa.CompressedInputStream(pa.BufferReader(body), CODECS[encoding]) as stream:
            while size <= size_max:
                step = min(max(256 * KiB, size // 2), size_max + 1 - size)
                lease.require(len(body) + 2 * (size + step))
                parts.append(stream.read(step))
                size += len(parts[-1])
                if not parts[-1]:
                    return b"".join(parts[:-1])
    except OSError as error:
        raise BadInput(f"the body is not whole {encoding}: {error}") from None
    raise too_large(size_max)
