"""Runs a Project."""

from collections.abc import Iterator
from typing import NamedTuple

from ripstop.otlp.arrays import INT, Columns, Numbers, from_numpy
from ripstop.query.execute.execution import Execution
from ripstop.query.execute.scanner import Scanner
from ripstop.query.plan.nodes import Project
from ripstop.query.sources.gather import gather_rows
from ripstop.query.sources.source import Visit


class Projected(NamedTuple):
    """One source's rows. A dictionary stays one, since a resource may be larger than all else that its rows hold."""

    rows: int
    columns: Columns


def run_project(node: Project, execution: Execution) -> Iterator[Projected]:
    return _each_source(execution.scan(node.input), node.columns)


def _each_source(scanner: Scanner, names: tuple[str, ...]) -> Iterator[Projected]:
    found: list[Projected] = []  # which stays empty if the source fails

    def project(visit: Visit) -> None:
        rows = scanner.matching(visit)
        if len(rows):
            found.append(Projected(len(rows), _columns_of(visit, rows, names)))

    for source in scanner.every_source(newest_first=False):
        scanner.caller.check()
        scanner.visit(project, source)
        while found:
            yield found.pop()


def _columns_of(visit: Visit, rows: Numbers, names: tuple[str, ...]) -> Columns:
    visit.load(names)
    columns = {}
    for name in names:
        if name == "attributes":
            columns[name] = gather_rows(visit, rows, (name,)).column(name)
        elif cells := visit.columns[name]:
            columns[name] = cells.array if len(rows) == visit.rows else cells.array.take(from_numpy(rows, INT))
    return columns
