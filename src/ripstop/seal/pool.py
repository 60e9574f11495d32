"""Who may touch each of a set of reusable buffers. The bytes themselves are kept by whoever does the work."""

from enum import Enum
from typing import NamedTuple


class Use(Enum):
    FREE, PENDING_IO, SHARED, EXCLUSIVE = range(4)


FOLLOWS = {
    Use.PENDING_IO: (Use.SHARED, Use.FREE),  # filled, or the read found nothing
    Use.SHARED: (Use.EXCLUSIVE, Use.FREE),
    Use.EXCLUSIVE: (Use.SHARED, Use.FREE),  # the task yielded, or ended
}


Generation = tuple[int, ...]
FREE: tuple[Use, Generation] = Use.FREE, ()


class Handle(NamedTuple):
    """One loan of a buffer. It is stale once the buffer is lent again."""

    slot: int
    generation: Generation


class Pool:
    def __init__(self) -> None:
        self.slots: list[tuple[Use, Generation]] = []

    def grow(self) -> None:
        self.slots.append(FREE)

    def lend(self, generation: Generation) -> Handle:
        """Lend a free buffer for a read. `generation` must differ from those that it had before."""
        slot = self.slots.index(FREE)
        self.slots[slot] = Use.PENDING_IO, generation
        return Handle(slot, generation)

    def move(self, handle: Handle, use: Use) -> None:
        current, generation = self.slots[handle.slot]
        if generation != handle.generation or use not in FOLLOWS.get(current, ()):
            raise RuntimeError(f"{handle} is stale, or cannot go from {current.name} to {use.name}")
        self.slots[handle.slot] = FREE if use is Use.FREE else (use, generation)

    def shrink(self, count: int) -> int:
        """Give up free buffers from the end, down to this count, and return how many went."""
        before = len(self.slots)
        while len(self.slots) > count and self.slots[-1] == FREE:
            self.slots.pop()
        return before - len(self.slots)
