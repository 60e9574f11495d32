"""An object store, whose every failure is an OSError that names it."""

import errno
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ripstop.errors import BadInput, Unreached, missing_extra
from ripstop.limits import KiB
from ripstop.system.disk import Disk

try:
    from obstore.exceptions import BaseError
    from obstore.store import from_url
except ImportError:
    raise missing_extra("archive") from None

SCHEMES = ["s3", "s3a", "gs", "az", "abfs", "abfss", "azure", "adl", "https", "file"]
RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
REST_S = 3  # after a failure, so that a query over a thousand Segments waits only once
NEAR_BYTES = 8 * KiB  # ranges this close share a request


def archive_url(text: str) -> str:
    """A path is a folder. Secrets belong in the environment, since the URL is shown in answers."""
    if "://" not in text:
        return Path(text).expanduser().absolute().as_uri()
    parts = urlsplit(text)
    if parts.scheme not in SCHEMES or parts.password or parts.query:
        raise BadInput("an archive is a folder, or a URL such as s3://bucket/prefix, gs://… or az://…, without secrets")
    return text.rstrip("/")


class Bucket:
    """Any thread may call any method."""

    def __init__(self, url: str) -> None:
        self.url, parts = url, urlsplit(url)
        self.folder = Path(url2pathname(parts.path)) if parts.scheme == "file" else None
        self._store: Any = None
        self._failure, self._resting_until = "", 0.0

    def read(self, key: str) -> bytes:
        with self._reaching(key) as store:
            return bytes(store.get(key).bytes())

    def read_ranges(self, key: str, ranges: list[tuple[int, int]]) -> list[bytes]:
        """Each is an offset and a size above zero."""
        with self._reaching(key) as store:
            starts, lengths = zip(*ranges, strict=True)
            return list(map(bytes, store.get_ranges(key, starts=starts, lengths=lengths, coalesce=NEAR_BYTES)))

    def size(self, key: str) -> int:
        with self._reaching(key) as store:
            return int(store.head(key)["size"])

    def sizes(self, prefix: str) -> dict[str, int]:
        """Of every object below it, by key."""
        with self._reaching(prefix) as store:
            return {found["path"]: found["size"] for page in store.list(prefix) for found in page}

    def folders(self, prefix: str = "") -> list[str]:
        with self._reaching(prefix) as store:
            return sorted(path.rpartition("/")[2] for path in store.list_with_delimiter(prefix)["common_prefixes"])

    def write(self, key: str, content: bytes | Path) -> None:
        """Return once it is durable."""
        with self._reaching(key) as store:
            if self.folder:  # obstore syncs nothing, and a crash could leave an empty file in place of the last
                (disk := Disk()).add_folder((path := self.folder / key).parent)
                disk.replace(path, content if isinstance(content, bytes) else disk.read_parts(content))
                disk.sync_above(path.parent)
            else:
                try:
                    store.put(key, content, max_concurrency=2)
                except FileNotFoundError as error:
                    raise BaseError(error) from None  # the bucket is not there

    def remove(self, prefix: str) -> None:
        with self._reaching(prefix) as store:
            if self.folder:
                Disk().remove(self.folder / prefix)
            elif keys := list(self.sizes(prefix)):
                store.delete(keys)

    def prepare(self) -> None:
        """A folder's parent must be there, so that a disk that is not mounted is not taken for an empty one."""
        if self.folder:
            with suppress(OSError):
                self.folder.mkdir(0o700)

    @contextmanager
    def _reaching(self, key: str) -> Iterator[Any]:
        if time.monotonic() < self._resting_until:
            raise Unreached(errno.EIO, self._failure)
        try:
            if self.folder and not self.folder.is_dir():
                raise BaseError("there is no such folder")
            self._store = self._store or from_url(self.url, retry_config=None if self.folder else RETRIES)
            yield self._store
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "it is not in the archive", key) from None
        except BaseError as error:
            cause = re.sub(r"\?\S+", "", str(error).partition("\n")[0])  # a signed address is a secret
            self._failure = f"the archive {self.url} cannot be reached: {cause[:300]}"
            self._resting_until = time.monotonic() + REST_S
            raise Unreached(errno.EIO, self._failure) from None
