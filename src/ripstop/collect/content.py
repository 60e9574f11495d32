"""Reads a file or a pipe by offset, inflating it if it is compressed."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from io import BufferedIOBase, BufferedReader
from types import SimpleNamespace
from typing import IO, cast

from ripstop.common.readable import is_readable
from ripstop.common.zstd import zstd
from ripstop.limits import MiB

INFLATERS: dict[bytes, Callable[[BufferedReader], BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
MAGIC_BYTES = 10
PIPE_PATIENCE_S = 0.2


def is_compressed(head: bytes) -> bool:
    return any(re.match(magic, head) for magic in INFLATERS)


class Content:
    """The inflated bytes of a file or a pipe.

    It is cheap to go forward, or back as far as the last offset asked for. A pipe can go no further back.
    """

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self._is_pipe = not file.seekable()
        head = file.peek(MAGIC_BYTES)
        self._stream = next((inflate(file) for magic, inflate in INFLATERS.items() if re.match(magic, head)), file)
        self._start = 0  # the offset of what is held
        self._held = b""
        self.ended = False
        self.damage = ""  # why it ended early

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes, or fewer only at the end, or from a pipe that has paused."""
        if offset < self._start:
            self._rewind()
        parts = [self._held]
        end = self._start + len(self._held)
        while end < offset + size and not self.ended:
            if end <= offset:
                parts = []
                self._start = end
            elif self._is_pipe and not is_readable(self._file.fileno(), PIPE_PATIENCE_S):
                break
            more = self._more()
            parts.append(more)
            end += len(more)
        kept = min(offset, end)
        self._held = b"".join(parts)[kept - self._start :]
        self._start = kept
        return self._held[:size]

    def from_start(self) -> IO[bytes]:
        """Return it as a file, for a library that reads one."""
        offset = 0

        def read(size: int) -> bytes:
            nonlocal offset
            part = self.read(offset, size)
            offset += len(part)
            return part

        return cast(IO[bytes], SimpleNamespace(read=read))

    def _rewind(self) -> None:
        self._stream.seek(0)
        self._start = 0
        self._held = b""
        self.ended = False
        self.damage = ""

    def _more(self) -> bytes:
        try:
            more = self._stream.read1(MiB // 4)
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            more = b""
            self.damage = str(error)
        self.ended = not more
        return more

    def close(self) -> None:
        self._file.close()
