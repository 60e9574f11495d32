"""Follows systemd's journal through journalctl. A cursor commits with the entries that it covers."""

import os
import select
import subprocess
from collections.abc import Iterator
from itertools import groupby

import msgspec
from msgspec import Struct, field

from ripstop import kernels
from ripstop.agent.outbox import Outbox
from ripstop.agent.spool import Spool
from ripstop.limits import MiB
from ripstop.otlp.write import Value, any_value, attributes, request_of, sized, whole, wide

KEY = "journald"
RETRY_S = 10
Field = str | list[int | str | list[int] | None] | None  # text; bytes; or several of either


class Entry(Struct):
    """Only these are asked for. Others can hold a crashed program's environment."""

    cursor: str = field(name="__CURSOR")
    microseconds: int = field(name="__REALTIME_TIMESTAMP")
    message: Field = field(default=None, name="MESSAGE")
    priority: Field = field(default=None, name="PRIORITY")
    container: Field = field(default=None, name="CONTAINER_NAME")
    identifier: Field = field(default=None, name="SYSLOG_IDENTIFIER")
    command: Field = field(default=None, name="_COMM")
    unit: Field = field(default=None, name="_SYSTEMD_UNIT")
    pid: Field = field(default=None, name="_PID")

    def service(self) -> bytes:
        return _bytes(self.container or self.identifier or self.command or "journal")[:256]


class Cursor(Struct):
    text: str
    time: int


class Journald:
    def __init__(self, spool: Spool, directory: str | None) -> None:
        self._spool, self._outbox, self._cursor = spool, Outbox(spool), spool.get(KEY, Cursor)
        fields = ",".join(name for name in Entry.__struct_encode_fields__ if not name.startswith("__"))
        self._command = ["journalctl", "--follow", "--no-tail", "--all", "--output=json", f"--output-fields={fields}"]
        self._command += [f"--directory={directory}"] if directory else []

    def run(self) -> None:
        while not self._spool.stopping.is_set():
            try:
                self._follow()
            except (OSError, msgspec.DecodeError) as error:
                self._outbox.fail("journald", error)
                self._outbox.flush()
                self._spool.stopping.wait(RETRY_S)

    def _follow(self) -> None:
        """It starts at the last entry read, whose absence shows a loss. After a wait it returns, to check again."""
        expected, self._outbox.waited = self._cursor, False
        for entries in self._entries([f"--cursor={expected.text}"] if expected else []):
            if expected and entries[0].cursor == expected.text:
                del entries[0]
            elif expected:
                self._outbox.gap("journald removed entries that may not have been read", expected.time)
            expected = None
            self._add(entries)

    def _entries(self, arguments: list[str]) -> Iterator[list[Entry]]:
        with subprocess.Popen([*self._command, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
            assert child.stdout
            pending, decoder = bytearray(), msgspec.json.Decoder(Entry, strict=False)
            try:
                while not (self._spool.stopping.is_set() or self._outbox.waited):
                    if select.select([child.stdout], [], [], 1)[0]:
                        if not (more := os.read(child.stdout.fileno(), MiB)):
                            raise OSError(f"journalctl ended with status {child.wait()}")
                        pending += more
                        if b"\n" in more:
                            lines, _, pending = pending.rpartition(b"\n")
                            yield decoder.decode_lines(lines)
            finally:
                child.kill()

    def _add(self, entries: list[Entry]) -> None:
        for service, found in groupby(entries, Entry.service):
            run = list(found)
            self._cursor = Cursor(run[-1].cursor, run[-1].microseconds * 1000)
            resource: dict[str, Value] = {"service.name": service, "host.name": self._spool.node}
            self._outbox.add(request_of(resource, b"".join(map(_records, run))), KEY, self._cursor)
        self._outbox.flush()


def _records(entry: Entry) -> bytes:
    message, priority, pid = _bytes(entry.message), _bytes(entry.priority), _bytes(entry.pid)
    labels: dict[str, Value] = {"systemd.unit": _bytes(entry.unit)[:256]} if entry.unit else {}
    labels |= {"process.pid": int(pid)} if pid.isdigit() and len(pid) < 10 else {}
    labels |= {"log.partial": True} if len(message) > MiB else {}
    head = wide(1, entry.microseconds * 1000)
    head += whole(2, kernels.severity_of_priority(int(priority))) if len(priority) == 1 and priority.isdigit() else b""
    parts = (message[start : start + MiB] for start in range(0, len(message) or 1, MiB))
    return b"".join(sized(2, head + sized(5, any_value(part)) + attributes(6, labels)) for part in parts)


def _bytes(value: Field) -> bytes:
    if not isinstance(value, list):
        return (value or "").encode()
    if all(isinstance(item, int) for item in value):
        return bytes(value)  # type: ignore[arg-type]
    return b"\n".join(map(_bytes, value))  # type: ignore[arg-type]
