"""What a store knows apart from its journal: its Segments, and all that must outlive the files that they replaced."""

import secrets

from msgspec import Struct, field
from msgspec.structs import replace

from ripstop.otlp.find import NodesSeen, merge_nodes_seen
from ripstop.protocol.shipment import Gap
from ripstop.segment.manifest import Manifest, Summary

REMOVALS_MAX = 64  # older ones are merged


class Loss(Struct, frozen=True):
    """What cannot be read: whole Batches, whose rows' times nobody knows, or part of a Segment."""

    source: str
    reason: str
    first_batch: int
    next_batch: int
    times: tuple[int, int] | None = None
    of_batches: bool = False
    accepted: bool = False

    @classmethod
    def of_frames(cls, source: str, first_batch: int, next_batch: int) -> "Loss":
        return cls(
            source, f"Batches {first_batch} to {next_batch - 1} are damaged", first_batch, next_batch, None, True
        )

    def explains(self, source: str) -> bool:
        """Is it an accepted loss of this source, of a file that holds it, or of its Segment's manifest?"""
        whole = self.source.removesuffix("/manifest.json")
        return (
            self.accepted and not self.of_batches and (source == whole or source.startswith((f"{whole}/", f"{whole}#")))
        )

    def as_gap(self) -> Gap:
        return Gap(f"lost from {self.source}: {self.reason}", *self.times or ())


class Removal(Struct, frozen=True):
    """Segments that retention removed, and the times of each signal's rows in them."""

    first_batch: int
    next_batch: int
    times: dict[str, tuple[int, int]]

    def merged(self, later: "Removal") -> "Removal":
        both = {name: (*self.times.get(name, ()), *later.times.get(name, ())) for name in self.times | later.times}
        return Removal(
            self.first_batch, later.next_batch, {name: (min(ends), max(ends)) for name, ends in both.items()}
        )


class Checkpoint(Struct, frozen=True):
    floor: int = 1  # retention has removed every Batch below it
    frontier: int = 1  # every Batch below it has left the journal
    segments: list[Summary] = []
    nodes: NodesSeen = {}
    marks: dict[str, str] = {}
    gaps: list[tuple[int, Gap]] = []
    losses: list[Loss] = []
    removals: list[Removal] = []
    secret: bytes = field(default_factory=secrets.token_bytes)  # seals page tokens

    def with_segment(self, manifest: Manifest) -> "Checkpoint":
        summary, nodes = manifest.summary, dict(self.nodes)
        merge_nodes_seen(nodes, manifest.nodes)
        return replace(
            self,
            frontier=summary.next_batch,
            segments=[*self.segments, summary],
            nodes=nodes,
            marks=self.marks | manifest.marks,
            gaps=self.gaps + manifest.gaps,
            losses=self.losses + [Loss.of_frames(f"segments/{summary.name}", *run) for run in manifest.missing],
        )

    def with_lost_batches(self, source: str, reason: str, next_batch: int) -> "Checkpoint":
        loss = Loss(source, reason, self.frontier, next_batch, of_batches=True)
        return replace(self, frontier=next_batch, losses=[*self.losses, loss])

    def accepting(self, losses: list[Loss]) -> "Checkpoint":
        known = {(loss.source, loss.first_batch): loss for loss in self.losses}
        known |= {(loss.source, loss.first_batch): replace(loss, accepted=True) for loss in losses}
        return replace(self, losses=list(known.values()))

    def without_oldest(self, count: int) -> "Checkpoint":
        gone, removals = self.segments[:count], list(self.removals)
        for summary in gone:
            times = {name: (span.first[0], span.last[0]) for name, span in summary.spans.items()}
            removals.append(Removal(summary.first_batch, summary.next_batch, times))
            if len(removals) > REMOVALS_MAX:
                removals[:2] = [removals[0].merged(removals[1])]
        floor = gone[-1].next_batch
        return replace(
            self,
            floor=floor,
            segments=self.segments[count:],
            gaps=[(batch, gap) for batch, gap in self.gaps if batch >= floor],
            losses=[loss for loss in self.losses if loss.next_batch > floor],
            removals=removals,
        )
