"""The label sets of many series, as one column."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.common.caching import cached_property
from ripstop.otlp.arrays import BINARY, INT, TEXT, Numbers, from_kernel, from_numpy

NAME = "__name__"
END = b"\xff"  # which UTF-8 never holds


class Grouping(NamedTuple):
    """A choice of labels: these, or `without` all but these."""

    names: tuple[str, ...] = ()
    without: bool = False

    def packed(self) -> bytes:
        return b"".join(name.encode() + END for name in self.names)


EVERY_LABEL = Grouping((), without=True)
BUT_NAME = Grouping((NAME,), without=True)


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

    @cached_property
    def view(self) -> kernels.View:
        return kernels.View(self.packed)

    def size(self) -> int:
        return int(self.packed.get_total_buffer_size())

    def describe(self, row: int) -> str:
        labels = unpack(self.packed[row].as_py())
        return "{" + ", ".join(f"{name}={json.dumps(text, ensure_ascii=False)}" for name, text in labels.items()) + "}"

    def take(self, rows: Numbers) -> "LabelSets":
        return LabelSets(self.packed.take(from_numpy(rows, INT)))

    def order(self) -> Numbers:
        """Return the rows, in the order of their labels."""
        return np.frombuffer(kernels.label_order(self.view), np.int64)

    def chosen(self, grouping: Grouping) -> "LabelSets":
        return LabelSets(from_kernel(kernels.chosen_labels(self.view, grouping.packed(), not grouping.without), BINARY))

    def values(self, name: str) -> pa.Array:
        """Return each set's value of a label, which is empty if it has none."""
        return from_kernel(kernels.values_of_label(self.view, name.encode()), TEXT)

    def with_label(self, name: str, values: pa.Array) -> "LabelSets":
        """Give each set its own value of a label. An empty one removes it."""
        return LabelSets(from_kernel(kernels.with_label_set(self.view, name.encode(), kernels.View(values)), BINARY))


class LabelGroups:
    """Numbers the label sets that differ in some labels, in order of first appearance."""

    def __init__(self, grouping: Grouping) -> None:
        self._table = kernels.LabelGroups(grouping.packed(), not grouping.without)

    def __len__(self) -> int:
        return len(self._table)

    def size(self) -> int:
        return self._table.size()

    def add(self, sets: LabelSets) -> Numbers:
        """Return the group of each."""
        return np.frombuffer(self._table.add(sets.view), np.int64)

    def labels(self) -> LabelSets:
        """Return what each group's sets have in common."""
        return LabelSets(from_kernel(self._table.column(), BINARY))


def joined_labels(parts: Iterable[LabelSets]) -> LabelSets:
    return LabelSets(pa.concat_arrays([part.packed for part in parts]))


def pack(labels: Mapping[str, str]) -> bytes:
    return b"".join(name.encode() + END + value.encode() + END for name, value in sorted(labels.items()) if value)


def unpack(packed: bytes) -> dict[str, str]:
    texts = [text.decode() for text in packed.split(END)[:-1]]
    return dict(zip(texts[::2], texts[1::2], strict=True))


NO_SERIES = LabelSets.of([])
UNLABELLED = LabelSets.of([{}])
