"""What passes, as MessagePack, between a store and Ripstop's own senders and copiers."""

from typing import Annotated

from msgspec import Meta, Struct

from ripstop.units import TIME_END

MEDIA_TYPE = "application/vnd.ripstop+msgpack"
SHIPMENTS_MAX, SHIPMENT_BYTES = 1000, 2**20  # in one request, unless a single Batch is larger
Time = Annotated[int, Meta(ge=0, le=TIME_END - 1)]


class Gap(Struct, frozen=True, omit_defaults=True):
    """A stretch that was not collected, or was lost. With no `node`, it may concern any."""

    reason: str
    start: Time | None = None
    end: Time | None = None
    node: str | None = None

    def meets(self, start: int, end: int) -> bool:
        return (self.start or 0) < end and (TIME_END if self.end is None else self.end) >= start


class Origin(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Who sent a Batch. With a `stream`, it is stored only if that stands at `previous`, and moves it to `mark`."""

    node: str = ""
    stream: str = ""
    previous: str = ""
    mark: str = ""
    gaps: tuple[Gap, ...] = ()


ANONYMOUS = Origin()


class Shipment(Struct, tag=True):
    """A Batch on its way. It has a `received` time and a `number` only if it comes out of a store."""

    signal: Annotated[str, Meta(pattern=r"^(logs|metrics|spans)\Z")]
    payload: bytes
    origin: Origin = ANONYMOUS
    received: Time = 0
    number: int = 0


class FilePart(Struct, tag=True):
    name: str
    content: bytes


class Omission(Struct, tag=True):
    """Something that a copy lacks. It is `known` if an operator has accepted its loss."""

    source: str
    gap: Gap
    known: bool


Item = Shipment | FilePart | Omission
