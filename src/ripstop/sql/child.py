"""The process in which DuckDB runs. Its own memory limit does not hold for every expression, so the system's does."""

import math
import resource
import signal
import sys
import threading
from collections.abc import Iterator
from itertools import count
from multiprocessing.connection import Connection

import duckdb
import msgspec
import psutil
import pyarrow as pa
from msgspec.structs import replace

from ripstop.common.units import format_time
from ripstop.errors import BadInput
from ripstop.limits import PAGE_BYTES_MAX, PAGE_ROWS_MAX
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import json_number
from ripstop.sql.protocol import Fetch, Job, Outcome
from ripstop.sql.pushdown import Pushdown
from ripstop.sql.tables import schema_of

SHUT = "enable_external_access autoinstall_known_extensions autoload_known_extensions python_enable_replacements"
_talking = threading.Lock()


class Table:
    """DuckDB asks for a stream each time that it scans one."""

    def __init__(self, connection: Connection, wanted: Fetch) -> None:
        self._connection, self._wanted, self._schema = (
            connection,
            wanted,
            schema_of(Signal[wanted.table], wanted.columns),
        )

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for place in count():
            with _talking:
                self._connection.send_bytes(msgspec.msgpack.encode(replace(self._wanted, place=place)))
                if not (content := self._connection.recv_bytes()):
                    return
            yield pa.ipc.read_record_batch(pa.py_buffer(content), self._schema)


def run(job: Job, connection: Connection) -> list[bytes]:
    settings = {"memory_limit": f"{job.memory * 3 // 4}B", "threads": 2, "temp_directory": ""}
    database = duckdb.connect(config=settings)  # type: ignore[arg-type]
    for setting in ("TimeZone = 'UTC'", *(f"{name} = false" for name in SHUT.split()), "lock_configuration = true"):
        database.execute(f"SET {setting}")
    limit = getattr(psutil.Process().memory_info(), "data", 0) + job.memory
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    if [statement.type for statement in database.extract_statements(job.query)] != [duckdb.StatementType.SELECT]:
        raise BadInput("the SQL must be one SELECT")
    needs = Pushdown(database, job.query)
    window = needs.window()
    for table in Signal:
        database.register(
            table.name, Table(connection, Fetch(table.name, needs.columns(schema_of(table).names), *window))
        )
    rows, size = [], 0
    encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
    for batch in database.execute(job.query).to_arrow_reader(1024):  # type: ignore[union-attr]
        names = [
            name if name not in batch.schema.names[:place] else f"{name}_{place}"
            for place, name in enumerate(batch.schema.names)
        ]
        for values in zip(*map(_values, batch.columns), strict=True):
            rows.append(encoder.encode(dict(zip(names, values, strict=True))))
            size += len(rows[-1])
            if len(rows) > PAGE_ROWS_MAX or size > PAGE_BYTES_MAX:
                raise BadInput(f"the answer has more than {PAGE_ROWS_MAX} rows or {PAGE_BYTES_MAX} bytes; add a LIMIT")
    return rows


def _values(column: pa.Array) -> list[object]:
    if pa.types.is_floating(column.type):
        return [None if n is None else json_number(n) for n in column.to_pylist()]
    if not pa.types.is_timestamp(column.type):
        return list(column.to_pylist())
    scale = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[column.type.unit]
    return [None if time is None else format_time(time * scale) for time in column.cast("int64").to_pylist()]


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    job = msgspec.msgpack.decode(connection.recv_bytes(), type=Job)
    signal.alarm(math.ceil(job.seconds) + 5)  # in case the parent has died
    try:
        outcome = Outcome(run(job, connection))
    except (duckdb.OutOfMemoryException, MemoryError):
        outcome = Outcome(error="the SQL needs more memory than --sql-memory allows")
    except (duckdb.Error, BadInput, OSError, OverflowError, pa.ArrowException) as error:
        outcome = Outcome(error=str(error))
    with _talking:
        connection.send_bytes(msgspec.msgpack.encode(outcome))


if __name__ == "__main__":
    main()
