"""What a server needs of the store that it serves: one data folder, or a whole fleet."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from ripstop.alerts.board import AlertBoard
from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import RipstopError
from ripstop.otlp.batch import Batch
from ripstop.query.caller import Budgeted
from ripstop.store.audit import AuditLog
from ripstop.store.focus import Focus
from ripstop.store.settings import Settings
from ripstop.store.tokens import Tokens
from ripstop.store.usage import IntakeMeter
from ripstop.system.disk import Disk, File
from ripstop.system.folder import FolderLock

T = TypeVar("T")


class Readiness(NamedTuple):
    """Whether a store can do its work. Anyone may be told these sentences, so they name no path and no address."""

    refusal: str | None  # why senders are turned away
    warnings: list[str]  # what is wrong though they are not


class Backlog(NamedTuple):
    """The bytes of the journal, and those of them that wait to be sealed."""

    journal_bytes: int
    waiting_bytes: int


class ServedStore(Budgeted, ABC):
    """Any thread may call any method."""

    is_read_only = False  # it refuses every Batch
    lock: FolderLock
    tokens: Tokens

    def __init__(self, folder: Path, settings: Settings, disk: Disk) -> None:
        """The folder has at least the lock and the tokens."""
        super().__init__(settings.memory)
        self.folder = folder
        self.settings = settings
        self.disk = disk
        self.counters: Counter[str] = Counter()
        self.meter = IntakeMeter()
        self.focus = Focus()
        self.audit = AuditLog(disk, folder)
        self.alerts = AlertBoard(disk, folder)

    @property
    @abstractmethod
    def secret(self) -> bytes:
        """What signs page tokens and sessions."""

    @property
    @abstractmethod
    def last_batch(self) -> int:
        """That of a snapshot which is taken now. It never waits."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Pin all that is stored now. It takes none of the queries' memory."""

    @abstractmethod
    def query(self, answer: Callable[[Snapshot], T], gone: Callable[[], bool] = lambda: False) -> T:
        """Call `answer` with a snapshot that has all that was acknowledged, and with a Caller."""

    @abstractmethod
    def append(self, batches: list[Batch]) -> list[RipstopError | None]:
        """Give None for each Batch that is now durable, and for the others the reason."""

    @abstractmethod
    def readiness(self) -> Readiness:
        """It never waits."""

    @abstractmethod
    def backlog(self) -> Backlog:
        """It never waits."""

    @abstractmethod
    def status(self) -> dict[str, Any]: ...

    @abstractmethod
    def close(self) -> None: ...

    def open_newest(self) -> None:
        """Read the descriptions of the newest Segments, if they are on this machine's disk."""

    def scratch(self) -> File:
        return self.disk.scratch(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
