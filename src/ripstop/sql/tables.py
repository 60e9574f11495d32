"""The tables as SQL sees them: the same columns from every source, with all attributes in one JSON object."""

import pyarrow as pa

from ripstop.otlp.arrays import DOUBLE, INT
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import table_layout

SQL_TIME = pa.timestamp("us", "UTC")  # DuckDB's finest with a zone


def schema_of(signal: Signal, columns: list[str] | None = None) -> pa.Schema:
    """Return the schema of a table, or of some of its columns. DuckDB reads a dictionary as plain text."""
    layout = table_layout(signal, ()) | {"time_ns": INT}
    del layout["shape"]
    if signal == Signal.spans:
        layout["duration_ms"] = DOUBLE
    return pa.schema(
        (name, SQL_TIME if name.endswith("time") else type)
        for name, type in layout.items()
        if columns is None or name in columns
    )
