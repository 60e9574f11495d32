"""The measures that need each row alone. Each boils rows down to a small table, and can boil tables down again."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.otlp.tables import KEY
from ripstop.query.fields import Field, numbers_of
from ripstop.query.groups import distinct_rows
from ripstop.query.sources import Scan

Table = dict[str, Numbers]  # columns of equal length, one of which is "group"
Results = dict[int, dict[str, Any]]  # by group
WAITING_ROWS = 65536


def joined(tables: list[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def taken(table: Table, rows: Numbers) -> Table:
    return {name: column[rows] for name, column in table.items()}


def summed(table: Table, *keys: str) -> Table:
    """Add up the other columns of rows that agree on these."""
    firsts, places = distinct_rows(*(table[key] for key in keys))
    return {
        name: column.take(firsts) if name in keys else np.bincount(places, column) for name, column in table.items()
    }


class Measure(ABC):
    def __init__(self, field: Field) -> None:
        self.field, self.size = field, 0
        self._tables: list[Table] = []
        self._closed: Results = {}

    def part(self, scan: Scan, rows: Numbers, groups: Numbers) -> Table:
        values = numbers_of(scan, self.field, rows)
        table = self.table_of(values, scan, rows) | {"group": groups}
        missing = np.isnan(values)
        return self.reduced(taken(table, ~missing) if missing.any() else table)

    def add(self, table: Table) -> None:
        tables = self._tables
        tables.append(table)
        self.size += sum(column.nbytes for column in table.values())
        if len(tables) > 256 or self.size > 32 * max(WAITING_ROWS, 2 * len(tables[0]["group"])):
            tables[:] = [self.reduced(joined(tables))]
            self.size = sum(column.nbytes for column in tables[0].values())

    def table(self) -> Table | None:
        return self.reduced(joined(self._tables)) if self._tables else None

    def results(self) -> Results:
        return self._closed | (self.read_off(table) if (table := self.table()) else {})

    def close(self, open_groups: Numbers) -> None:
        """Keep only the result of each group that is not flagged. No more rows may come for those."""
        if table := self.table():
            still_open = open_groups.take(table["group"])
            self._closed |= self.read_off(taken(table, ~still_open))
            self._tables, self.size = [], 0
            self.add(taken(table, still_open))

    def table_of(self, values: Numbers, scan: Scan, rows: Numbers) -> Table:
        return {"value": values}

    @abstractmethod
    def reduced(self, table: Table) -> Table: ...

    def read_off(self, table: Table) -> Results:
        return {
            group: {"value": value}
            for group, value in zip(table["group"].tolist(), table["value"].tolist(), strict=True)
        }


class Sum(Measure):
    def reduced(self, table: Table) -> Table:
        groups = table["group"]
        used = np.flatnonzero(np.bincount(groups))
        return {name: used if name == "group" else np.bincount(groups, column)[used] for name, column in table.items()}


class Average(Sum):
    def table_of(self, values: Numbers, scan: Scan, rows: Numbers) -> Table:
        return {"value": values, "count": np.ones(len(rows))}

    def read_off(self, table: Table) -> Results:
        return super().read_off(table | {"value": table["value"] / table["count"]})


class Maximum(Measure):
    def ranks(self, table: Table) -> list[Numbers]:
        """The row with the highest of these wins."""
        return [table["value"]]

    def reduced(self, table: Table) -> Table:
        groups, first = table["group"], self.ranks(table)[0]
        if len(groups):  # only the ties need sorting
            np.maximum.at(highest := np.full(groups.max() + 1, first.min()), groups, first)
            table = taken(table, first == highest.take(groups))
        order = np.lexsort([table["group"], *self.ranks(table)][::-1])
        return taken(table, order[np.diff(table["group"].take(order), append=-1) != 0])


class Minimum(Maximum):
    def ranks(self, table: Table) -> list[Numbers]:
        return [-table["value"]]


class Last(Maximum):
    def table_of(self, values: Numbers, scan: Scan, rows: Numbers) -> Table:
        return {"value": values} | {name: scan[name].numbers.take(rows).astype(np.int64) for name in KEY}

    def ranks(self, table: Table) -> list[Numbers]:
        return [table[name] for name in KEY]


MEASURES: dict[str, type[Measure]] = {"sum": Sum, "avg": Average, "min": Minimum, "max": Maximum, "last": Last}
