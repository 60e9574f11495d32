"""Starts the child, hands it checked rows as it asks for them, and ends it when its time is up."""

import os
import subprocess
import sys
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import format_size
from ripstop.errors import BadInput
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer
from ripstop.query.caller import CALLER
from ripstop.query.evidence import combined, conclude
from ripstop.query.request import Selection, WindowedRequest, parse_window, whole_window
from ripstop.query.search import Search
from ripstop.query.sources import Scan, Source
from ripstop.query.syntax import EVERYTHING
from ripstop.sql.protocol import Fetch, Job, Message, Outcome
from ripstop.sql.tables import record_batch

SECRET_VARIABLES = "RIPSTOP_", "AWS_", "AZURE_", "GOOGLE_"


class SqlRequest(WindowedRequest, kw_only=True):
    query: Annotated[str, Meta(max_length=65536)]


def answer_sql(snapshot: Snapshot, request: SqlRequest, memory: int, seconds: float) -> Answer:
    feed, (ours, theirs) = _Feed(snapshot, *parse_window(request.start, request.end)), Pipe()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(SECRET_VARIABLES)}
    command = [sys.executable, "-P", "-m", "ripstop.sql.child", str(theirs.fileno())]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment, **quiet) as child:  # type: ignore[call-overload]
        theirs.close()
        try:
            ours.send_bytes(msgspec.msgpack.encode(Job(request.query, memory, seconds)))
            outcome = _serve(ours, feed, seconds)
        except (EOFError, ConnectionError):
            raise BadInput(
                f"the SQL process ended; it may have needed more than {format_size(memory)} (--sql-memory)"
            ) from None
        finally:
            child.kill()
    if outcome.error:
        raise BadInput(outcome.error)
    searches = [search for search, _ in feed.tables.values()] or [feed.search_for(Signal.logs, 0, 0)]
    first, *others = (conclude(search, list(map(Raw, outcome.rows)), search.window, None) for search in searches)
    return combined(first, *others)


def _serve(connection: Connection, feed: "_Feed", seconds: float) -> Outcome:
    deadline, caller = time.monotonic() + seconds, CALLER.get()
    while time.monotonic() < deadline:
        caller.check()
        if connection.poll(0.1):
            message: Message = msgspec.msgpack.decode(connection.recv_bytes(), type=Message)
            if isinstance(message, Outcome):
                caller.hold(2 * sum(map(len, message.rows)))
                return message
            connection.send_bytes(feed.fetch(message))
    raise BadInput(f"the SQL ran for more than {seconds:g} seconds (--sql-timeout); narrow it by time")


class _Feed:
    def __init__(self, snapshot: Snapshot, start: int, end: int) -> None:
        self._snapshot, self._start, self._end = snapshot, start, end
        self.tables: dict[str, tuple[Search, list[Source]]] = {}

    def search_for(self, signal: Signal, start: int, end: int) -> Search:
        window = whole_window(self._snapshot, max(self._start, start), min(self._end, end))
        return Search(self._snapshot, Selection(signal, EVERYTHING, window))

    def fetch(self, wanted: Fetch) -> bytes | memoryview:
        """Return nothing at all after the last source."""
        if wanted.table not in self.tables:
            search = self.search_for(Signal[wanted.table], wanted.start, wanted.end)
            self.tables[wanted.table] = search, list(search.every_source(False))
        search, sources = self.tables[wanted.table]
        if wanted.place >= len(sources):
            return b""
        found = [record_batch(search.selection.signal, None, None, wanted.columns)]  # which stands if the source fails

        def visit(scan: Scan) -> None:
            found.append(record_batch(search.selection.signal, scan, search.matching(scan), wanted.columns))

        search.visit_all(iter([sources[wanted.place]]), visit)
        return memoryview(found[-1].serialize())
