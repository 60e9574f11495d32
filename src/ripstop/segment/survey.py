"""Reads a table back as it was written: to prove that it rebuilds, and to make its filters and counts."""

from pathlib import Path
from typing import NamedTuple

from ripstop.errors import Damaged
from ripstop.otlp.arrays import Columns, Numbers, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import rebuilder
from ripstop.segment import filters
from ripstop.segment.manifest import Filter, Table, Tally
from ripstop.segment.reader import columns_to_rebuild
from ripstop.segment.tally import TALLIED, count_rows
from ripstop.system.disk import Disk

SURVEYED = sorted(filters.FILTERED_FIELDS | filters.ATTRIBUTE_OBJECTS)


class Findings(NamedTuple):
    digest: int
    filters: dict[str, list[Numbers]]
    tally: Tally | None
    labels: list[str]  # which the tally numbers


def columns_for(table: Table) -> list[str]:
    return list(dict.fromkeys(columns_to_rebuild(table) + SURVEYED))


def survey_group(signal: Signal, table: Table, place: int, columns: Columns) -> Findings:
    digest = rebuilder(table.holes, columns).digest(view_of(columns["batch"]), view_of(columns["index"]))
    labels: dict[str, int] = {}
    tally = count_rows(columns, TALLIED[signal], labels)
    return Findings(digest, filters.build_filters(signal, columns, table.groups[place].pages), tally, list(labels))


def sidecar(surveyed: list[Findings], kind: str) -> tuple[Filter, Numbers]:
    return filters.join_filters([filter for found in surveyed for filter in found.filters[kind]])


def conclude_table(
    disk: Disk, folder: Path, signal: Signal, table: Table, surveyed: list[Findings], digest: int
) -> None:
    """Write the sidecars and complete the description. `digest` is that of the records in the journal."""
    if (sum(found.digest for found in surveyed) - digest) % 2**64:
        raise Damaged("its rows do not rebuild the records that were received")
    labels: dict[str, int] = {}
    for group, found in zip(table.groups, surveyed, strict=True):
        group.tally, places = found.tally, [labels.setdefault(label, len(labels)) for label in found.labels]
        counts = found.tally.counts if found.tally else []
        for column in (1, 2):
            counts[column::4] = [places[place] for place in counts[column::4]]
    table.tallied, table.labels, table.filters = TALLIED[signal], list(labels), {}
    for kind in filters.SIZING:
        table.filters[kind], content = sidecar(surveyed, kind)
        disk.write(folder / f"{signal.name}.{kind}", content)
