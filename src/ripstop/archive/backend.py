"""What a Bucket needs of the place that holds its objects."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol


class ObjectVersion(NamedTuple):
    """Changes whenever its object does. S3 and Azure compare the tag, and Google Cloud the generation."""

    tag: str | None
    generation: str | None = None


class ObjectInfo(NamedTuple):
    size: int
    version: ObjectVersion


class ObjectChanged(OSError):
    """A conditional write found another version than the one that it was to replace."""


class Backend(Protocol):
    """Each method may block without end. It raises FileNotFoundError for a missing key, or another OSError."""

    def stat(self, key: str) -> ObjectInfo: ...

    def open(self, key: str) -> tuple[ObjectInfo, Callable[[], bytes]]:
        """Return what is known of the object, and a function that reads that version of it."""

    def read_ranges(self, key: str, ranges: list[tuple[int, int]]) -> list[bytes]: ...

    def sizes(self, prefix: str) -> Iterator[dict[str, int]]:
        """Yield the size of every object below the prefix, by key, a page at a time."""

    def folders(self, prefix: str) -> list[str]: ...

    def add_server(self, server: str) -> None:
        """Make it possible to write below this name."""

    def write(self, key: str, content: bytes | Iterator[bytes], replacing: ObjectVersion | None) -> ObjectVersion:
        """Replace that version, or with None create the object.

        An iterator that raises changes nothing. An object store takes one as a multipart upload, for which obstore
        has no condition.
        """

    def sync(self, prefix: str) -> None:
        """Make durable the objects directly below the prefix, and the way to them."""

    def remove(self, prefix: str) -> None: ...
