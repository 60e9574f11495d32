"""Turns a request of Prometheus's remote write into a Batch, and keeps count of what it held."""

from ripstop import kernels
from ripstop.doors.compression import inflate_snappy
from ripstop.doors.intake import RawRequest
from ripstop.errors import TooLarge
from ripstop.limits import REQUEST_COPIES_MAX, KiB
from ripstop.memory.ledger import Lease
from ripstop.otlp.batch import Batch, Signal

USUAL_GROWTH = {1: 2, 2: 8}  # from a request of each version to OTLP
COPIES = 3  # the OTLP as it is written and as it is returned, and the table of symbols


class RemoteWrite:
    """Decodes one request. Afterwards `writer` says how many samples it held, and how many were refused."""

    writer: kernels.SampleWriter

    def __init__(self, version: int) -> None:
        self._version = version

    def decode(self, request: RawRequest, size_max: int, lease: Lease) -> Batch:
        """Return the valid samples as a Batch, or raise the error that refuses them all. It may wait for memory."""
        message = inflate_snappy(request.body, size_max, lease, held=0)
        held = len(request.body) + len(message)
        # Every point repeats its labels, so a small request can stand for any amount of OTLP.
        allowed = USUAL_GROWTH[self._version] * len(message) + KiB
        while True:
            allowed = min(allowed, size_max)
            lease.require(min(held + COPIES * allowed, REQUEST_COPIES_MAX * size_max))
            self.writer = kernels.SampleWriter(len(message), allowed)
            try:
                kernels.read_remote_write(message, self._version, self.writer)
                return Batch(Signal.metrics, self.writer.finish(), records=self.writer.records)
            except TooLarge:
                if allowed == size_max:
                    raise
            allowed *= 4
