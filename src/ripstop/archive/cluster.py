"""Runs an operator's work on each Segment as one task of a Dask cluster, which retries those of a worker that dies."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

from ripstop.archive.union import ArchivedSegment, SegmentLocation, Union
from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import Unavailable, missing_extra
from ripstop.query.caller import Budgeted
from ripstop.query.execute.executor import Executor, Operator
from ripstop.query.execute.scanner import ScanLog, Scanner
from ripstop.query.plan.rewrite import Selection
from ripstop.query.sources.segment import SegmentTable
from ripstop.query.sources.source import TableSource

try:
    import distributed
except ImportError:
    raise missing_extra("cluster") from None

CONNECT_S = 10


class DaskExecutor(Executor):
    """Spreads the reading of an archive over a cluster's workers."""

    def __init__(self, address: str, servers: tuple[str, ...]) -> None:
        self._servers = servers
        try:
            self._client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
            self._client.wait_for_workers(1, CONNECT_S)
        except (OSError, ValueError) as error:
            raise Unavailable(f"the Dask cluster at {address} cannot be used: {error}") from None
        self._width = sum(self._client.nthreads().values())

    def run(self, operator: Operator[Any], scanner: Scanner) -> None:
        if not operator.is_worth_spreading(scanner):
            operator.consume(scanner)
            return
        for tables in operator.rounds(scanner, self._width):
            self._run_round(operator, scanner, tables)

    def _run_round(self, operator: Operator[Any], scanner: Scanner, tables: list[TableSource]) -> None:
        selection = scanner.selection._replace(window=scanner.window)
        tasks = [_SegmentTask(_place_of(table), self._servers, selection, operator.task()) for table in tables]
        waiting = dict(zip(self._client.map(_SegmentTask.run, tasks, pure=False), tables, strict=True))
        for future in distributed.as_completed(list(waiting), loop=self._client.loop):
            scanner.caller.check()
            table = waiting.pop(future)
            try:
                partial, log = future.result()
            except distributed.KilledWorker:
                died = Unavailable("every worker that tried it died")
                scanner.log.note_failure(table.name, died, table.keys.first, table.keys.last)
                continue
            future.release()
            scanner.log.absorb(log)
            operator.merge(table, partial)

    def close(self) -> None:
        self._client.close()


class _SegmentTask:
    """What a worker does for one Segment. It is no tuple or dataclass, since Dask would look inside those for tasks."""

    def __init__(
        self, place: SegmentLocation, servers: tuple[str, ...], selection: Selection, work: Callable[[Scanner], object]
    ) -> None:
        self._place = place
        self._servers = servers
        self._selection = selection
        self._work = work

    def run(self) -> tuple[object, ScanLog]:
        budgeted, union = _reader(self._place.url, self._servers)
        snapshot = Snapshot.of_segments((union.segment(self._place),), self._selection.window.snapshot, budgeted.cache)
        with budgeted.querying():
            scanner = Scanner(snapshot, self._selection)
            return self._work(scanner), scanner.log


def _place_of(table: TableSource) -> SegmentLocation:
    return cast(ArchivedSegment, cast(SegmentTable, table).segment).place


@lru_cache(2)
def _reader(url: str, servers: tuple[str, ...]) -> tuple[Budgeted, Union]:
    """A worker keeps its cache between tasks, for as long as the servers' Batches are numbered the same way."""
    budgeted = Budgeted()
    return budgeted, Union(url, budgeted.cache)
