"""The label sets of many series, as one column."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from ripstop.otlp.arrays import BINARY

NAME = "__name__"
END = b"\xff"  # which UTF-8 never holds


class LabelSets:
    """A label set for each series. Each is its names and values by turns, in the order of the names, each with END.

    No value is empty and no name is repeated, so equal sets have equal bytes.
    """

    def __init__(self, packed: pa.Array) -> None:
        self.packed = packed  # binary, with no nulls, and not a slice

    @classmethod
    def of(cls, sets: Iterable[Mapping[str, str]]) -> "LabelSets":
        return cls(pa.array(map(pack, sets), BINARY))

    def __len__(self) -> int:
        return len(self.packed)

    def to_dicts(self) -> list[dict[str, str]]:
        return list(map(unpack, self.packed.to_pylist()))


def pack(labels: Mapping[str, str]) -> bytes:
    return b"".join(name.encode() + END + value.encode() + END for name, value in sorted(labels.items()) if value)


def unpack(packed: bytes) -> dict[str, str]:
    texts = [text.decode() for text in packed.split(END)[:-1]]
    return dict(zip(texts[::2], texts[1::2], strict=True))
