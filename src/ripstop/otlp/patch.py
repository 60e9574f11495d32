"""A patch turns a Batch's regular payload back into the irregular request that was sent.

It is that request as one Zstandard frame, with the payload as its dictionary, so it holds little but the differences.
"""

from collections.abc import Iterator

from ripstop.common.zstd import zstd
from ripstop.errors import Damaged, RipstopError
from ripstop.limits import JOURNAL_FILE_BYTES_MAX, KiB

WINDOW_LOG_MIN, WINDOW_LOG_MAX = zstd.CompressionParameter.window_log.bounds()
HASH_LOG_MAX = 20
STEP_BYTES = 256 * KiB
# A dictionary needs eight bytes, and must not start with Zstandard's magic number. A frame refers to its dictionary by
# distance from the end, so the amount of padding in front does not matter to it.
DICTIONARY_PADDING = bytes(8)


def make_patch(base: bytes | memoryview, target: bytes | memoryview) -> bytes:
    """Return a patch that has been seen to turn `base` into `target`."""
    window_log = max(WINDOW_LOG_MIN, (len(base) + len(target)).bit_length())
    options: dict[int, int] = {
        zstd.CompressionParameter.window_log: window_log,
        zstd.CompressionParameter.hash_log: min(window_log, HASH_LOG_MAX),
    }
    patch = zstd.compress(target, options=options, zstd_dict=_dictionary(base).as_prefix)
    if not _gives(base, patch, target):
        raise RipstopError("a patch did not give back its request; this is a bug in Ripstop")
    return patch


def apply_patch(base: bytes | memoryview, patch: bytes) -> bytes:
    """Return the request that was sent, or raise Damaged."""
    return b"".join(_patched_parts(base, patch))


def _gives(base: bytes | memoryview, patch: bytes, target: bytes | memoryview) -> bool:
    """Compare a part at a time, which spares a copy of the request."""
    matched = 0
    for part in _patched_parts(base, patch):
        if part != bytes(target[matched : matched + len(part)]):
            return False
        matched += len(part)
    return matched == len(target)


def _patched_parts(base: bytes | memoryview, patch: bytes) -> Iterator[bytes]:
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: WINDOW_LOG_MAX}
    try:
        size = zstd.get_frame_info(patch).decompressed_size
        if size is None or size > JOURNAL_FILE_BYTES_MAX:
            raise Damaged("a Batch's patch claims more bytes than any request has")
        decompressor = zstd.ZstdDecompressor(_dictionary(base).as_prefix, options)
        yield decompressor.decompress(patch, STEP_BYTES)
        while not decompressor.eof:
            if decompressor.needs_input:
                raise Damaged("a Batch's patch is cut short")
            yield decompressor.decompress(b"", STEP_BYTES)
    except zstd.ZstdError as error:
        raise Damaged(f"a Batch's patch does not fit it: {error}") from None


def _dictionary(base: bytes | memoryview) -> zstd.ZstdDict:
    return zstd.ZstdDict(DICTIONARY_PADDING + base, is_raw=True)
