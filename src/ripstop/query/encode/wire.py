"""Sends rows to Ripstop's own client as the columns that they are, in MessagePack.

The client writes them as lines, JSON or Arrow while the server finds the next page. Unlike Arrow's own format, this
needs no library that takes longer to load than a small command takes to run.
"""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from ripstop import kernels
from ripstop.protocol.answer import Answer
from ripstop.query.output.rows import Rows


class ColumnsAnswer(NamedTuple):
    """An answer whose rows are beside it, as columns."""

    answer: Answer
    rows: Rows


class _SentFragment(Struct, array_like=True):
    stored: int
    masks: memoryview
    cells: memoryview
    texts: memoryview
    positions: memoryview


class _Sent(Struct):
    answer: Answer
    signal: str
    columns: tuple[str, ...]
    count: int
    fragments: list[_SentFragment]


def encode_columns(answer: Answer, rows: Rows) -> bytes:
    fragments = []
    for fragment, positions in zip(rows.fragments, rows.positions, strict=True):
        stored, masks, cells, texts = fragment.buffers()
        buffers = [memoryview(buffer) for buffer in (masks, cells, texts, positions)]
        fragments.append(_SentFragment(stored, *buffers))
    return msgspec.msgpack.encode(_Sent(answer, rows.signal, rows.columns, len(rows), fragments))


def decode_columns(content: bytes) -> ColumnsAnswer:
    sent = msgspec.msgpack.decode(content, type=_Sent)
    fragments = [kernels.fragment_of(one.stored, one.masks, one.cells, one.texts) for one in sent.fragments]
    positions = [memoryview(bytes(one.positions)).cast("q") for one in sent.fragments]
    return ColumnsAnswer(sent.answer, Rows(sent.signal, sent.columns, sent.count, fragments, positions))
