"""An answer with all its pages joined."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from ripstop.protocol.answer import Answer

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]
TIMES = {"time", "observed_time", "start_time"}
FREE_FORM = {"attributes", "resource", "resource_extra", "scope", "extra", "events", "links", "exemplars", "metadata"}


class Result:
    def __init__(self, pages: Iterable[Answer]) -> None:
        first, *later = pages
        self._raw, self.evidence, self.warnings, self.stats = first.rows, first.evidence, first.warnings, first.stats
        self.logs: list[Row] = _decoded(first.logs or [])
        self.nearby: list[Row] = _decoded(first.nearby or [])
        for page in later:
            self._raw += page.rows
            self.evidence.absorb(page.evidence)

    @cached_property
    def rows(self) -> list[Row]:
        return _decoded(self._raw)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self._raw)

    def to_arrow(self) -> "pa.Table":
        """Attributes and the like are JSON text, as is a column whose values have no one type."""
        import pyarrow as pa

        columns = {}
        for name in dict.fromkeys(name for row in self.rows for name in row):
            values = [row.get(name) for row in self.rows]
            columns[name] = None if name in FREE_FORM or len(_kinds(values)) > 1 else _typed(name, values)
            if columns[name] is None:
                columns[name] = pa.array(
                    [None if it is None else msgspec.json.encode(it).decode() for it in values], "str"
                )
        return pa.table(columns)


def _kinds(values: list[Any]) -> set[type]:
    return {float if type(value) is int else type(value) for value in values if value is not None}


def _typed(name: str, values: list[Any]) -> "pa.Array | None":
    import pyarrow as pa

    try:
        array = pa.array(values)
        return array.cast(pa.timestamp("ns", "UTC")) if name in TIMES and array.type == pa.string() else array
    except (pa.ArrowException, OverflowError):
        return None


def _decoded(rows: list[msgspec.Raw]) -> list[Row]:
    return list(map(msgspec.json.Decoder().decode, rows))
