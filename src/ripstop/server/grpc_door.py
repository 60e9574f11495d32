"""The gRPC door: OTLP's three Export calls, taken as raw bytes."""

import asyncio
from contextlib import suppress
from functools import partial

import grpc

from ripstop.doors.intake import Parcel
from ripstop.errors import BadInput, RipstopError, Timeout, Unavailable
from ripstop.limits import BODY_SILENCE_S, HANDSHAKE_S, IDLE_CONNECTION_S
from ripstop.memory.ledger import Lease
from ripstop.otlp.batch import Signal
from ripstop.protocol.roles import SENDERS
from ripstop.server.access import Access
from ripstop.server.ingest import Ingest
from ripstop.server.rpc_status import RETRY_INFO, status_of_error

SERVICES = {"logs.v1.Logs": Signal.logs, "metrics.v1.Metrics": Signal.metrics, "trace.v1.Trace": Signal.spans}
STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}
READERS, QUEUEING_S = 2, 5
OPTIONS = {
    "http2.bdp_probe": 0,
    "so_reuseport": 0,
    "max_allowed_incoming_connections": 2048,
    "max_connection_idle_ms": 1000 * IDLE_CONNECTION_S,
    "server_handshake_timeout_ms": 1000 * HANDSHAKE_S,
}
WAITING_MAX = 128  # each may hold a window of 64 KiB while it waits


class GrpcDoor:
    """grpcio reads a unary request whole before any handler runs. Export is therefore served as if it took a stream,
    which is the same on the wire, and flow control is kept from growing: a message waits with its sender until there
    is memory for it."""

    def __init__(self, ingest: Ingest, access: Access, on_loopback: bool) -> None:
        self._ingest, self._access, self._on_loopback = ingest, access, on_loopback
        self._readers, self._waiting = asyncio.Semaphore(READERS), 0
        options = OPTIONS | {"max_receive_message_length": ingest.size_max}
        self.server = grpc.aio.server(options=[(f"grpc.{name}", value) for name, value in options.items()])
        self.server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(
                    f"opentelemetry.proto.collector.{service}Service",
                    {"Export": grpc.stream_unary_rpc_method_handler(partial(self._export, signal))},
                )
                for service, signal in SERVICES.items()
            ]
        )

    async def _export(self, signal: Signal, _: object, context: grpc.aio.ServicerContext) -> bytes:
        try:
            self._access.admit(SENDERS, dict(context.invocation_metadata()), self._on_loopback)
            lease = self._ingest.lease()
            try:
                parcel = Parcel(signal, await self._read(context, lease))
            except BaseException:
                lease.resize(0)
                raise
            await asyncio.shield(self._accept(parcel, lease))  # a thread may be using the lease when the caller cancels
        except RipstopError as error:
            self._ingest.count_rejection(error)
            status = status_of_error(error)
            trailers = [("grpc-status-details-bin", status.SerializeToString())]
            if isinstance(error, Unavailable):  # the Python SDK looks only here
                trailers.append(("google.rpc.retryinfo-bin", RETRY_INFO.SerializeToString()))
            with suppress(grpc.aio.InternalError):  # grpcio has already ended a call whose message was too large
                await context.abort(STATUS_CODES[status.code], status.message, tuple(trailers))
        return b""

    async def _accept(self, parcel: Parcel, lease: Lease) -> None:
        with lease:
            await self._ingest.accept(parcel, lease)

    async def _read(self, context: grpc.aio.ServicerContext, lease: Lease) -> bytes:
        """A message's size is known only once it is read, so each reader holds room for the largest."""
        self._waiting += 1
        try:
            async with asyncio.timeout(QUEUEING_S * (self._waiting <= WAITING_MAX)):
                await self._readers.acquire()
        except TimeoutError:
            raise Unavailable("other messages are still being read; try again shortly") from None
        finally:
            self._waiting -= 1
        try:
            await self._ingest.make_room(lease, self._ingest.size_max)
            async with asyncio.timeout(BODY_SILENCE_S):
                body = await context.read()  # the iterator would keep it, in a cycle, until the next collection
        except TimeoutError:
            raise Timeout(f"the message did not come within {BODY_SILENCE_S} seconds") from None
        finally:
            self._readers.release()
        if not isinstance(body, bytes):
            raise BadInput("the call had no message, or one larger than --max-request")
        lease.resize(len(body))
        return body
