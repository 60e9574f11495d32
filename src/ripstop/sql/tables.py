"""The tables as SQL sees them: the same columns from every source, with all attributes in one JSON object."""

import pyarrow as pa
import pyarrow.compute as pc

from ripstop.otlp.arrays import DOUBLE, INT, Numbers, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import table_layout
from ripstop.query.render import attributes_of
from ripstop.query.sources import Scan

SQL_TIME = pa.timestamp("us", "UTC")  # DuckDB's finest with a zone
DERIVED = {Signal.logs: {}, Signal.metrics: {}, Signal.spans: {"duration_ms": DOUBLE}}


def schema_of(signal: Signal, columns: list[str] | None = None) -> pa.Schema:
    layout = table_layout(signal, ()) | {"time_ns": INT} | DERIVED[signal]
    # Dictionaries stay so: a resource that a row group's rows share may be larger than all the rest of it.
    types = {name: SQL_TIME if name.endswith("time") else type for name, type in layout.items()}
    return pa.schema(
        (name, type) for name, type in types.items() if name != "shape" and (columns is None or name in columns)
    )


def record_batch(signal: Signal, scan: Scan, rows: Numbers, columns: list[str]) -> pa.RecordBatch:
    schema = schema_of(signal, columns)
    return pa.RecordBatch.from_arrays([_column(scan, rows, field.name, field.type) for field in schema], schema=schema)


def _column(scan: Scan, rows: Numbers, name: str, type: pa.DataType) -> pa.Array:
    if name == "attributes":
        return pa.array(attributes_of(scan, rows), type)
    if name == "duration_ms":
        return pc.divide(_column(scan, rows, "duration_ns", DOUBLE), 1e6)
    if name == "value":
        return pc.coalesce(*(_stored(scan, rows, column, type) for column in ("value", "value_int")))
    return _stored(scan, rows, "time" if name == "time_ns" else name, type)


def _stored(scan: Scan, rows: Numbers, name: str, type: pa.DataType) -> pa.Array:
    cells = scan.get(name)
    if cells is None:
        return pa.nulls(len(rows), type)
    return (cells.array if len(rows) == scan.rows else cells.array.take(from_numpy(rows, INT))).cast(type, safe=False)
