"""Reads a file, however it was compressed and encoded, as runs of whole lines of UTF-8."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ripstop.errors import BadInput, RipstopError
from ripstop.limits import MiB

BLOCK_BYTES = MiB
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@contextmanager
def opened(name: str) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for `-`, inflating it if it is gzipped."""
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
        try:
            yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise RipstopError(f"{name} is not whole gzip: {error}") from None


def utf8_blocks(stream: io.BufferedReader, name: str, encoding: str | None) -> Iterator[bytes]:
    """Bytes that are meant as UTF-8 and are not pass unchanged."""
    try:
        block = stream.read(BLOCK_BYTES)
        encoding = encoding or next((found for mark, found in MARKS.items() if block.startswith(mark)), "utf-8")
        transcoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementaldecoder(encoding)()
        first = True
        while block:
            following = stream.read(BLOCK_BYTES)
            text = transcoder.decode(block, not following).encode() if transcoder else block
            if first:
                text, ends_with_returns = text.removeprefix(codecs.BOM_UTF8), b"\n" not in text
            yield text.replace(b"\r", b"\n") if ends_with_returns else text
            block, first = following, False
    except LookupError:
        raise BadInput(f"--encoding {encoding} is not one that Python knows") from None
    except UnicodeError as error:
        raise RipstopError(f"{name} is not {encoding} ({error}); name its encoding with --encoding") from None
