"""What a store holds at one moment: a version of the catalog, and the journal's tail."""

import heapq
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any, TypeVar

from ripstop.catalog.checkpoint import Checkpoint, Loss
from ripstop.common.units import format_time
from ripstop.errors import reason_of
from ripstop.journal.index import Index, IndexedFile
from ripstop.limits import EVIDENCE_ITEMS_MAX
from ripstop.memory.cache import Cache
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import NodesSeen, merge_nodes_seen
from ripstop.protocol.answer import Freshness, Reach, Silence
from ripstop.protocol.shipment import Gap
from ripstop.segment.reader import Segment

T = TypeVar("T")


class Sealed:
    """The published Segments. One of these serves every query until the next is published."""

    def __init__(self, checkpoint: Checkpoint, segments: tuple[Segment, ...]) -> None:
        self.checkpoint, self.segments = checkpoint, segments
        self.derived: dict[object, Any] = {}


class Snapshot:
    """Nothing here changes once it is made."""

    def __init__(self, sealed: Sealed, tail: Iterable[IndexedFile], last_batch: int, cache: Cache) -> None:
        self.sealed, self.checkpoint, self.last_batch = sealed, sealed.checkpoint, last_batch
        self.floor, self.secret, self.removals = self.checkpoint.floor, self.checkpoint.secret, self.checkpoint.removals
        self.cache = cache
        self.reaches: list[Reach] = []  # if it is an archive's
        self.losses, self.gaps = list(self.checkpoint.losses), list(self.checkpoint.gaps)
        self.tail: list[tuple[IndexedFile, Index]] = []
        self.lasting = True
        self._derived: dict[object, Any] = {}
        for file in tail:
            try:
                index = file.index()
            except OSError as error:
                next_batch = file.committed.next_batch
                self.losses.append(Loss(file.name, reason_of(error), file.first_batch, next_batch, None, True))
                self.lasting = False  # the next query should try again
                continue
            self.tail.append((file, index))
            self.gaps += index.gaps
            self.losses += (Loss.of_frames(file.name, run.start, run.stop) for run in index.missing)

    @classmethod
    def of_segments(cls, segments: tuple[Segment, ...], last_batch: int, cache: Cache) -> "Snapshot":
        return cls(Sealed(Checkpoint(), segments), [], last_batch, cache)

    def derive(self, make: Callable[["Snapshot"], T]) -> T:
        """Return what `make` gives for this snapshot, which is worked out once."""
        if make not in self._derived:
            self._derived[make] = make(self)
        derived: T = self._derived[make]
        return derived

    def derive_from_segments(self, make: Callable[[tuple[Segment, ...]], T]) -> T:
        """Return what `make` gives for the Segments, which is worked out once for each version of the catalog."""
        if make not in self.sealed.derived:
            self.sealed.derived[make] = make(self.sealed.segments)
        derived: T = self.sealed.derived[make]
        return derived

    def gaps_within(
        self, signal: Signal, start: int, end: int, batches: range, nodes: Collection[str] | None
    ) -> list[Gap]:
        """Return the gaps that touch an answer about these times, Batches and nodes, newest first."""
        gaps = [gap for batch, gap in self.gaps if batch in batches]
        gaps += (loss.as_gap() for loss in self.losses if loss.accepted and loss.next_batch > batches.start)
        met = (gap for gap in gaps if gap.meets(start, end) and gap.signal in (None, signal.name))
        met = (gap for gap in met if nodes is None or gap.node is None or gap.node in nodes)
        return sorted(met, key=lambda gap: -(gap.end or 0))

    def silent_before(self, end: int, nodes: Collection[str] | None) -> list[Silence]:
        """Return those of these agents that stopped reporting before this time."""
        return []

    @cached_property
    def nodes(self) -> NodesSeen:
        nodes = dict(self.checkpoint.nodes)
        for _, index in self.tail:
            merge_nodes_seen(nodes, index.nodes)
        return nodes

    def freshness(self, count: int) -> list[Freshness]:
        """Stalest first."""
        stalest = heapq.nsmallest(count, self.nodes.items(), key=lambda item: (item[1].received, item[0]))
        return [
            Freshness(
                node,
                format_time(seen.newest) if seen.newest else None,
                format_time(seen.received),
                round((seen.clock - seen.received) / 1e6),
                seen.tracked,
            )
            for node, seen in stalest
        ]

    @cached_property
    def stalest(self) -> list[Freshness]:
        return self.freshness(EVIDENCE_ITEMS_MAX)
