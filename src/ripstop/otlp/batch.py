"""A Batch is one accepted request. Here a request is checked and becomes one, and gives back its exact bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import zstandard

from ripstop import kernels
from ripstop.errors import Damaged, RipstopError
from ripstop.limits import JOURNAL_FILE_BYTES_MAX
from ripstop.protocol.shipment import ANONYMOUS, Origin


class Signal(IntEnum):
    """The values are the request messages' places in the kernels' schema."""

    logs = 0
    metrics = 1
    spans = 2


@dataclass(slots=True)
class Batch:
    signal: Signal
    payload: bytes | memoryview  # always regular: see kernels/otlp/validate.py
    patch: bytes = b""  # turns the payload into what was sent, where that was not regular
    origin: Origin = ANONYMOUS
    number: int = 0
    received: int = 0
    crc: int = 0  # of what was sent, if that is known already
    records: int = 0  # this and the next are known only as it arrives
    repaired_texts: int = 0

    def exact(self) -> bytes | memoryview:
        return apply_patch(self.payload, self.patch) if self.patch else self.payload


def admit(
    signal: Signal,
    request: bytes,
    size_max: int,
    before_rewriting: Callable[[], None] = lambda: None,
) -> Batch:
    """Raise BadInput or TooLarge for a request that could not be sealed and queried."""
    found = kernels.Validator(signal, request)
    if not found.irregular:
        return Batch(signal, request, b"", records=found.records)
    before_rewriting()
    payload = kernels.regularise(signal, request, size_max)
    rewritten = kernels.Validator(signal, payload)  # it also holds the repaired text to the limits
    if rewritten.irregular:
        raise RipstopError("a request stayed irregular when rewritten; this is a bug in Ripstop")
    patch = make_patch(payload, request)
    return Batch(signal, payload, patch, records=rewritten.records, repaired_texts=found.broken_texts)


def make_patch(base: bytes | memoryview, target: bytes | memoryview) -> bytes:
    """Compress `target` with `base` as its dictionary, which leaves little more than the differences."""
    window_log = max(zstandard.WINDOWLOG_MIN, (len(base) + len(target)).bit_length())
    parameters = zstandard.ZstdCompressionParameters.from_level(3, window_log=window_log, hash_log=min(window_log, 20))
    patch = zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=parameters).compress(target)
    if apply_patch(base, patch) != target:
        raise RipstopError("a patch did not give back its request; this is a bug in Ripstop")
    return patch


def apply_patch(base: bytes | memoryview, patch: bytes) -> bytes:
    try:
        if not 0 <= zstandard.frame_content_size(patch) <= JOURNAL_FILE_BYTES_MAX:  # that much would be allocated
            raise Damaged("a Batch's patch claims more bytes than any request has")
        return zstandard.ZstdDecompressor(_dictionary(base)).decompress(patch)
    except zstandard.ZstdError as error:
        raise Damaged(f"a Batch's patch does not fit it: {error}") from None


def _dictionary(base: bytes | memoryview) -> zstandard.ZstdCompressionDict:
    # The zero keeps a request that happens to start with Zstandard's dictionary magic from being read as one.
    return zstandard.ZstdCompressionDict(b"\0" + base, zstandard.DICT_TYPE_RAWCONTENT)
