"""Silences, which keep matching alerts from being sent until a set time. The alerts still fire."""

import logging
import re
import secrets
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from ripstop.alerts.rules import ALERT_NAME, Labels
from ripstop.common.deferred import re2
from ripstop.common.documents import Document, dump, load
from ripstop.common.typed_times import parse_ends
from ripstop.common.units import TIME_END, parse_duration
from ripstop.errors import BadInput, Damaged, NotFound, TooLarge
from ripstop.query.filter.text import matches_empty
from ripstop.query.vectors.relabel import anchored
from ripstop.system.disk import Disk

SILENCES = "silences.json"
SILENCES_MAX = 1000  # each is tried on every alert
MATCHER = re.compile(r'\s*(?P<name>[^\s=!~"{},]+)\s*(?P<operator>=~|!~|!=|=)\s*(?P<value>.*?)\s*', re.DOTALL)
Text = Annotated[str, Meta(max_length=1000)]
log = logging.getLogger(__name__)


class LabelMatcher(Struct, frozen=True):
    """As in PromQL, a missing label is empty, and a pattern must match the whole value."""

    name: str
    operator: Literal["=", "!=", "=~", "!~"]
    value: str

    @classmethod
    def parse(cls, text: str) -> "LabelMatcher":
        """Read `node=web-1` or `node=~"web-.*"`. A word alone is an alert's name."""
        if re.fullmatch(r'[^=!~"{},]+', text.strip()):
            return cls(ALERT_NAME, "=", text.strip())
        found = MATCHER.fullmatch(text)
        quoted = found and re.fullmatch(r'"([^"]*)"|([^"=].*|)', found["value"], re.DOTALL)
        if not (found and quoted):
            raise BadInput(f"{text!r} is not a matcher; give each by itself, like DiskFull, node=web-1 or node=~web-.*")
        matcher = cls(found["name"], found["operator"], quoted[1] or quoted[2] or "")  # type: ignore[arg-type]
        if matcher.is_pattern:
            matches_empty(matcher.value)  # which refuses a pattern that is not valid
        return matcher

    @property
    def is_pattern(self) -> bool:
        return self.operator.endswith("~")

    @property
    def is_negated(self) -> bool:
        return self.operator.startswith("!")

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.name, "")
        is_found = bool(_compiled(self.value).match(value)) if self.is_pattern else value == self.value
        return is_found != self.is_negated

    def __str__(self) -> str:
        return f"{self.name}{self.operator}{self.value}"


class AlertSilence(Struct, frozen=True):
    id: str
    matchers: tuple[LabelMatcher, ...]
    reason: str
    starts_at: int
    ends_at: int
    is_ended: bool = False  # early. It is kept until `ends_at`, since an Alertmanager may still have a copy

    def is_active(self, now: int) -> bool:
        return now < self.ends_at and not self.is_ended

    def matches(self, labels: Labels) -> bool:
        return all(matcher.matches(labels) for matcher in self.matchers)


class NewSilence(Struct, forbid_unknown_fields=True):
    matchers: Annotated[list[Text], Meta(min_length=1, max_length=32)]
    until: Text  # a time, or a duration from now
    reason: Text


class SilenceId(Struct, forbid_unknown_fields=True):
    id: str


class SilenceFile(Document):
    FORMAT: ClassVar[int] = 1

    silences: tuple[AlertSilence, ...] = ()


class Silences:
    """Any thread may use it. `kept` is replaced, never changed."""

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._path = folder / SILENCES
        self._lock = threading.Lock()
        self.kept: tuple[AlertSilence, ...] = ()
        try:
            self.kept = load(disk.read(self._path), SilenceFile, SILENCES).silences
        except FileNotFoundError:
            pass
        except Damaged as error:  # a page too many is better than a server that does not start
            log.error("%s, so no alert is silenced", error)

    def active(self, now: int) -> tuple[AlertSilence, ...]:
        return tuple(silence for silence in self.kept if silence.is_active(now))

    def create(self, request: NewSilence, now: int) -> AlertSilence:
        matchers = tuple(map(LabelMatcher.parse, request.matchers))
        silence = AlertSilence(secrets.token_hex(4), matchers, request.reason.strip(), now, _end_of(request.until, now))
        if not silence.reason:
            raise BadInput("a silence needs a reason")
        if silence.matches({}):
            raise BadInput("a silence must name some label's value; to silence every alert, give 'alertname=~.+'")
        with self._lock:
            if len(self.active(now)) >= SILENCES_MAX:
                raise TooLarge(f"there are {SILENCES_MAX} silences already; end some, or use a pattern")
            self._store([*self.kept, silence], now)
        return silence

    def end(self, id: str, now: int) -> None:
        with self._lock:
            if not any(silence.id == id for silence in self.active(now)):
                raise NotFound(f"there is no silence {id!r}; `ripstop alerts silences` lists them")
            self._store([replace(it, is_ended=True) if it.id == id else it for it in self.kept], now)

    def _store(self, silences: Iterable[AlertSilence], now: int) -> None:
        kept = tuple(silence for silence in silences if now < silence.ends_at)
        self._disk.replace(self._path, dump(SilenceFile(kept)))
        self.kept = kept


@lru_cache(SILENCES_MAX)
def _compiled(pattern: str) -> Any:
    return re2.compile(anchored(pattern))


def _end_of(until: str, now: int) -> int:
    """A time of day is the next that comes."""
    is_duration = re.fullmatch(r"(?:[\d.]+[a-z]{1,2})+", until)
    end = now + parse_duration(until) if is_duration else parse_ends(now, until, now)[1]
    if end is None or not now < end < TIME_END:
        raise BadInput(f"a silence must end in the future, and {until!r} does not; write 2h, or 2027-01-02T10:00Z")
    return end
