"""Starts the child, hands it checked rows as it asks for them, and ends it when it passes its limits."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Annotated

import msgspec
import psutil
import pyarrow as pa
from msgspec import Meta, Raw

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import format_size
from ripstop.errors import BadInput
from ripstop.limits import MiB
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer
from ripstop.query.caller import CALLER, SPARE_BYTES
from ripstop.query.evidence import combined, conclude
from ripstop.query.request import Selection, WindowedRequest, parse_window, whole_window
from ripstop.query.search import Search
from ripstop.query.sources import Scan, Source
from ripstop.query.syntax import EVERYTHING
from ripstop.sql.protocol import OUT_OF_MEMORY, Fetch, Finished, Message, Statement
from ripstop.sql.tables import record_batch, schema_of

SECRET_VARIABLES = "RIPSTOP_", "AWS_", "AZURE_", "GOOGLE_"
# Linux refuses the allocation that would pass RLIMIT_DATA. macOS refuses the limit itself, since a new process has
# already mapped more. So the child's resident size is watched too, which lets it overrun for a moment.
HAS_DATA_LIMIT = sys.platform == "linux"
CHILD_RUNTIME_BYTES = 160 * MiB  # Python, Arrow and DuckDB before a query starts
WATCH_EVERY_S = 0.01


class SqlRequest(WindowedRequest, kw_only=True):
    query: Annotated[str, Meta(max_length=65536)]


def answer_sql(snapshot: Snapshot, request: SqlRequest, memory: int, seconds: float) -> Answer:
    feed = _Feed(snapshot, *parse_window(request.start, request.end))
    finished = _run_child(Statement(request.query, memory, seconds, HAS_DATA_LIMIT), feed.fetch)
    if finished.error:
        raise BadInput(finished.error)
    searches = list(feed.searches.values()) or [feed.search_for(Signal.logs, 0, 0)]
    first, *others = (conclude(search, list(map(Raw, finished.rows)), search.window, None) for search in searches)
    return combined(first, *others)


def _run_child(statement: Statement, fetch: Callable[[Fetch], bytes | memoryview]) -> Finished:
    ours, theirs = Pipe()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(SECRET_VARIABLES)}
    command = [sys.executable, "-P", "-m", "ripstop.sql.child", str(theirs.fileno())]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ours, psutil.Popen(command, pass_fds=[theirs.fileno()], env=environment, **quiet) as child:
        theirs.close()
        try:
            ours.send_bytes(msgspec.msgpack.encode(statement))
            return _serve(ours, child, statement, fetch)
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            raise BadInput(
                f"the SQL process ended; it may have needed more than {format_size(statement.memory)} (--sql-memory)"
            ) from None
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def _serve(
    connection: Connection, child: psutil.Process, statement: Statement, fetch: Callable[[Fetch], bytes | memoryview]
) -> Finished:
    """Answer the child until it has finished, or has passed its time or its memory."""
    deadline = time.monotonic() + statement.seconds
    caller = CALLER.get()
    while time.monotonic() < deadline:
        caller.check()
        if child.memory_info().rss > statement.memory + CHILD_RUNTIME_BYTES:
            raise BadInput(OUT_OF_MEMORY)
        if not connection.poll(WATCH_EVERY_S):
            continue
        content = connection.recv_bytes()  # no source is being read meanwhile, so that memory is free for a page
        if len(content) > SPARE_BYTES:
            caller.reserve(2 * len(content))  # as rows, and as an answer
        message: Message = msgspec.msgpack.decode(content, type=Message)
        if isinstance(message, Finished):
            return message
        connection.send_bytes(fetch(message))
    raise BadInput(f"the SQL ran for more than {statement.seconds:g} seconds (--sql-timeout); narrow it by time")


class _Feed:
    def __init__(self, snapshot: Snapshot, start: int, end: int) -> None:
        self._snapshot, self._start, self._end = snapshot, start, end
        self.searches: dict[str, Search] = {}
        self._scans: dict[int, Iterator[Source]] = {}

    def search_for(self, signal: Signal, start: int, end: int) -> Search:
        window = whole_window(self._snapshot, max(self._start, start), min(self._end, end))
        return Search(self._snapshot, Selection(signal, EVERYTHING, window))

    def fetch(self, wanted: Fetch) -> bytes | memoryview:
        """Return nothing at all after the last source."""
        if wanted.table not in self.searches:
            self.searches[wanted.table] = self.search_for(Signal[wanted.table], wanted.start, wanted.end)
        search = self.searches[wanted.table]
        source = next(self._scans.setdefault(wanted.scan, search.every_source(False)), None)
        if source is None:
            return b""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema_of(search.selection.signal, wanted.columns)) as stream:

            def visit(scan: Scan) -> None:
                stream.write_batch(record_batch(search.selection.signal, scan, search.matching(scan), wanted.columns))

            search.visit_all(iter([source]), visit)
        return memoryview(sink.getvalue())
