"""Reads a table back as it was written: to prove that it rebuilds, and to make its filters and counts."""

from pathlib import Path
from typing import NamedTuple

from ripstop.errors import Damaged
from ripstop.otlp.arrays import Columns, Numbers, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import rebuilder
from ripstop.otlp.runs import packed_runs
from ripstop.segment import filters
from ripstop.segment.manifest import StoredFilter, Table, Tally
from ripstop.segment.reader import columns_to_rebuild, rebuild_records
from ripstop.segment.tally import TALLIED, count_rows, relabel
from ripstop.system.disk import Disk

FILTERED_COLUMNS = sorted(filters.FILTERED_FIELDS | filters.ATTRIBUTE_OBJECTS)


class CheckedGroup(NamedTuple):
    """What reading one row group back gives."""

    digest: int  # of the records that it rebuilds, with their keys
    filters: dict[str, list[Numbers]]  # by kind
    tally: Tally | None
    labels: list[str]  # which the tally numbers

    @property
    def size(self) -> int:
        return sum(filter.nbytes for of_one_kind in self.filters.values() for filter in of_one_kind)


def columns_to_check(table: Table) -> list[str]:
    return list(dict.fromkeys(columns_to_rebuild(table) + FILTERED_COLUMNS))


def check_group(signal: Signal, table: Table, place: int, columns: Columns) -> CheckedGroup:
    """Rebuild a row group from its stored columns. One of runs gets no tally."""
    group = table.groups[place]
    labels: dict[str, int] = {}
    if group.runs:
        digest = packed_runs(columns, group.runs, table.first_row(place)).digest(rebuild_records(table, columns))
        tally = None
    else:
        digest = rebuilder(table.shape_columns, columns).digest(view_of(columns["batch"]), view_of(columns["index"]))
        tally = count_rows(columns, TALLIED[signal], labels)
    return CheckedGroup(digest, filters.build_filters(signal, columns, group.pages), tally, list(labels))


def filter_file(groups: list[CheckedGroup], kind: str) -> tuple[StoredFilter, Numbers]:
    """Return the description and the bytes of a table's file of this kind of filter."""
    return filters.join_filters([filter for group in groups for filter in group.filters[kind]])


def prove_table(
    disk: Disk, folder: Path, signal: Signal, table: Table, groups: list[CheckedGroup], digest: int
) -> None:
    """Raise unless the groups rebuild the records whose digest this is. Write the filters, and complete `table`."""
    if (sum(group.digest for group in groups) - digest) % 2**64:
        raise Damaged("its rows do not rebuild the records that were received")
    labels: dict[str, int] = {}
    for described, checked in zip(table.groups, groups, strict=True):
        places = [labels.setdefault(label, len(labels)) for label in checked.labels]
        described.tally = checked.tally and relabel(checked.tally, places)
    table.tallied = TALLIED[signal]
    table.labels = list(labels)
    table.filters = {}
    for kind in filters.SIZING:
        table.filters[kind], content = filter_file(groups, kind)
        disk.write(folder / f"{signal.name}.{kind}", content)
