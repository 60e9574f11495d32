"""An archive's objects, wherever they are kept. No request waits long, and every failure names the archive."""

import errno
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ripstop.archive.backend import Backend, ObjectChanged, ObjectInfo, ObjectVersion
from ripstop.archive.deadline import Overdue, call_within
from ripstop.archive.folder import FolderBackend
from ripstop.archive.objects import ObjectStoreBackend
from ripstop.errors import BadInput, Unreached, reason_of
from ripstop.limits import KiB
from ripstop.system.disk import Disk
from ripstop.system.remote import announce_remote_read

T = TypeVar("T")
SCHEMES = ["s3", "s3a", "gs", "az", "abfs", "abfss", "azure", "adl", "https", "file"]
READ_S = 5  # a query waits meanwhile
WRITE_S = 30
LISTING_S = 30  # for all the pages of a server's Segments
BYTES_PER_S_MIN = 256 * KiB  # a request has as much longer as its bytes take at this rate
SUSPENSION_S = 3  # so that a query over a thousand Segments waits only once


def archive_url(text: str) -> str:
    """Return the URL of an archive, given that or a folder's path. It is shown in answers, so it may hold no secret."""
    if "://" not in text:
        return Path(text).expanduser().absolute().as_uri()
    parts = urlsplit(text)
    if parts.scheme not in SCHEMES or parts.password or parts.query:
        raise BadInput("an archive is a folder, or a URL such as s3://bucket/prefix, gs://… or az://…, without secrets")
    return text.rstrip("/")


class Bucket:
    """Reads and writes objects by key. Any thread may call any method.

    | It raises          | When                                                        |
    | FileNotFoundError  | there is no such object                                     |
    | ObjectChanged      | a write finds another version than it was to replace        |
    | Unreached          | this request timed out, or requests are suspended           |
    | another OSError    | this request failed, which says nothing of any other        |
    """

    def __init__(self, url: str, disk: Disk | None = None) -> None:
        """`disk` is the one through which an archive in a folder is written."""
        self.url = url
        parts = urlsplit(url)
        self._backend: Backend
        if parts.scheme == "file":
            self._backend = FolderBackend(Path(url2pathname(parts.path)), disk or Disk())
        else:
            self._backend = ObjectStoreBackend(url)
        self._suspended_until = 0.0
        self._suspended_because = ""

    def stat(self, key: str) -> ObjectInfo:
        return self._request(key, partial(self._backend.stat, key), READ_S)

    def version(self, key: str) -> ObjectVersion | None:
        """Return None if there is no such object."""
        try:
            return self.stat(key).version
        except FileNotFoundError:
            return None

    def read(self, key: str) -> bytes:
        content, _ = self.read_versioned(key)
        return content

    def read_versioned(self, key: str) -> tuple[bytes, ObjectVersion]:
        info, read = self._request(key, partial(self._backend.open, key), READ_S)
        return self._request(key, read, READ_S, info.size), info.version

    def read_ranges(self, key: str, ranges: list[tuple[int, int]]) -> list[bytes]:
        """Read parts of an object, each given as an offset and a size above zero."""
        total = sum(size for _, size in ranges)
        return self._request(key, partial(self._backend.read_ranges, key, ranges), READ_S, total)

    def sizes(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Yield the key and size of every object below the prefix."""
        pages = self._backend.sizes(prefix)
        while (page := self._request(prefix, lambda: next(pages, None), READ_S)) is not None:
            yield from page.items()

    def folders(self, prefix: str = "") -> list[str]:
        """Return the names one level below the prefix. At the top, those are the servers'."""
        return sorted(self._request(prefix, partial(self._backend.folders, prefix), LISTING_S if prefix else READ_S))

    def add_server(self, server: str) -> None:
        """Make it possible to write below this name. A folder archive's parent must exist."""
        self._change(server, partial(self._backend.add_server, server))

    def write(self, key: str, content: bytes, replacing: ObjectVersion | None) -> ObjectVersion:
        """Replace that version, or with None create the object. In a new prefix it is durable only after `sync`."""
        return self._change(key, partial(self._backend.write, key, content, replacing), len(content))

    def write_parts(
        self, key: str, parts: Iterator[bytes], size: int, replacing: ObjectVersion | None
    ) -> ObjectVersion:
        """Write what is too large to hold. Only a folder checks the version, but `parts` may raise to call it off."""
        return self._change(key, partial(self._backend.write, key, parts, replacing), size)

    def sync(self, prefix: str) -> None:
        """Make durable what can be read directly below the prefix. A writer that died or failed may not have."""
        self._change(prefix, partial(self._backend.sync, prefix))

    def remove(self, prefix: str) -> None:
        """Remove every object below the prefix."""
        self._change(prefix, partial(self._backend.remove, prefix))

    def suspend(self, reason: str) -> Unreached:
        """Make every request fail at once for a while, and return the error that they will raise."""
        self._suspended_because = f"the archive {self.url} cannot be reached: {reason}"
        self._suspended_until = time.monotonic() + SUSPENSION_S
        return Unreached(errno.EIO, self._suspended_because)

    def _change(self, key: str, call: Callable[[], T], size: int = 0) -> T:
        try:
            return self._request(key, call, WRITE_S, size)
        except FileNotFoundError:
            raise self.suspend(f"there is no bucket or folder to hold {key}") from None

    def _request(self, key: str, call: Callable[[], T], seconds: float, size: int = 0) -> T:
        announce_remote_read()
        if time.monotonic() < self._suspended_until:
            raise Unreached(errno.EIO, self._suspended_because)
        seconds += size / BYTES_PER_S_MIN
        try:
            return call_within(seconds, call)
        except Overdue:
            raise self.suspend(f"it gave no answer in {seconds:.0f} s") from None
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "it is not in the archive", key) from None
        except Unreached:
            raise
        except OSError as error:
            kind = ObjectChanged if isinstance(error, ObjectChanged) else OSError
            raise kind(errno.EIO, f"{self.url}/{key}: {reason_of(error)}") from None
