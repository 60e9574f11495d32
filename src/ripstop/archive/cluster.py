"""Runs a search's work on each Segment as one task of a Dask cluster, which retries those of a worker that dies."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar, cast

from ripstop.archive.union import ArchivedSegment, Place, Union
from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import Unavailable, missing_extra
from ripstop.query.caller import Budgeted
from ripstop.query.request import Selection
from ripstop.query.search import Findings, Search
from ripstop.query.shelves import SegmentShelf
from ripstop.query.sources import Shelf

try:
    import distributed
except ImportError:
    raise missing_extra("cluster") from None

T = TypeVar("T")
CONNECT_S = 10


class DaskCluster:
    def __init__(self, address: str, servers: tuple[str, ...]) -> None:
        self._servers = servers
        try:
            self._client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
            self._client.wait_for_workers(1, CONNECT_S)
        except (OSError, ValueError) as error:
            raise Unavailable(f"the Dask cluster at {address} cannot be used: {error}") from None
        self.width = sum(self._client.nthreads().values())

    def map(self, search: Search, shelves: list[Shelf], job: Callable[[Search], T]) -> Iterator[tuple[Shelf, T]]:
        selection = replace(search.selection, window=search.window)
        places = [cast(ArchivedSegment, cast(SegmentShelf, shelf).segment).place for shelf in shelves]
        shared = {"servers": self._servers, "selection": selection, "job": job}
        waiting = dict(
            zip(self._client.map(_run, list(map(_Opaque, places)), pure=False, **shared), shelves, strict=True)
        )
        for future in distributed.as_completed(list(waiting), loop=self._client.loop):
            shelf = waiting.pop(future)
            try:
                result, findings = future.result()
            except distributed.KilledWorker:
                search.fail(
                    shelf.name, Unavailable("every worker that tried it died"), shelf.span.first, shelf.span.last
                )
                continue
            future.release()
            search.absorb(findings)
            yield shelf, result

    def close(self) -> None:
        self._client.close()


class _Opaque:
    """Dask would look inside a tuple for tasks."""

    def __init__(self, place: Place) -> None:
        self.place = place


@lru_cache(2)
def _reader(url: str, servers: tuple[str, ...]) -> tuple[Budgeted, Union]:
    """A worker keeps its cache between tasks, for as long as the servers' Batches are numbered the same way."""
    return (budgeted := Budgeted()), Union(url, budgeted.cache)


def _run(
    task: _Opaque, servers: tuple[str, ...], selection: Selection, job: Callable[[Search], T]
) -> tuple[T, Findings]:
    budgeted, union = _reader(task.place.url, servers)
    snapshot = Snapshot.of_segments((union.segment(task.place),), selection.window.snapshot, budgeted.cache)
    with budgeted.querying():
        search = Search(snapshot, selection)
        return job(search), search.findings()
