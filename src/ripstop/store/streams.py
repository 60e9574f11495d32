"""Stores each Batch of a sender's stream once, however often it is sent."""

from ripstop.catalog.version import StreamMark
from ripstop.errors import Conflict, RipstopError
from ripstop.otlp.batch import Batch


class Streams:
    """Where each stream stands. The caller lets one thread at a time change it."""

    def __init__(self, sealed: dict[str, StreamMark]) -> None:
        self._sealed = sealed
        self.marks = {stream: position.mark for stream, position in sealed.items()}

    def replay(self, batch: Batch) -> None:
        """Follow a Batch of the journal, unless a later file that overtook its own has moved the stream on."""
        sealed = self._sealed.get(batch.origin.stream)
        if sealed is None or batch.number >= sealed.next_batch:
            self.advance([batch])

    def advance(self, batches: list[Batch]) -> None:
        for batch in batches:
            if batch.origin.stream:
                self.marks[batch.origin.stream] = batch.origin.mark

    def sort_out(self, batches: list[Batch]) -> tuple[list[Batch], list[RipstopError | None]]:
        """Return those that are to be stored, and for each of all a refusal or None."""
        fresh = []
        outcomes: list[RipstopError | None] = []
        moved: dict[str, str] = {}
        for batch in batches:
            origin = batch.origin
            refusal = None
            stands_at = moved.get(origin.stream, self.marks.get(origin.stream, ""))
            if not origin.stream:
                fresh.append(batch)
            elif stands_at == origin.previous:
                fresh.append(batch)
                moved[origin.stream] = origin.mark
            elif stands_at != origin.mark:
                refusal = Conflict(f"the stream {origin.stream!r} stands at {stands_at!r}, not {origin.previous!r}")
            outcomes.append(refusal)
        return fresh, outcomes
