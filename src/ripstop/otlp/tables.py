"""The columns of each signal's table. docs/segment-format.md says what each holds."""

from typing import NamedTuple

import pyarrow as pa

from ripstop.otlp.arrays import BINARY, BOOL, DOUBLE, INT, LABEL, TEXT, TIME, UINT
from ripstop.otlp.batch import Signal

Layout = dict[str, pa.DataType]

KEY: Layout = {"time": TIME, "batch": INT, "index": INT}
SHAPE = pa.dictionary(pa.int32(), BINARY)

# In each layout the first column is a JSON object of the fields that have no column of their own.
CONTEXTS: dict[str, Layout] = {
    "ResourceContext": {"resource_extra": LABEL, "node": LABEL, "service": LABEL, "resource": LABEL},
    "ScopeContext": {"scope": LABEL},
    "MetricContext": {
        "metric_extra": LABEL,
        "name": LABEL,
        "unit": LABEL,
        "kind": LABEL,
        "temporality": LABEL,
        "monotonic": BOOL,
    },
}
COMMON: Layout = {"extra": TEXT, "time": TIME, "attributes": TEXT}
RECORDS: dict[Signal, Layout] = {
    Signal.logs: COMMON
    | {"body": TEXT, "body_is_json": BOOL, "trace_id": TEXT, "span_id": TEXT, "observed_time": TIME}
    | {"severity_number": INT, "severity_text": LABEL, "event_name": LABEL},
    Signal.metrics: COMMON
    | {"start_time": TIME, "value": DOUBLE, "value_int": INT, "flags": INT, "exemplars": TEXT}
    | {"count": UINT, "sum": DOUBLE, "min": DOUBLE, "max": DOUBLE, "quantiles": TEXT}
    | {"bucket_counts": pa.list_(UINT), "explicit_bounds": pa.list_(DOUBLE)}
    | {"scale": INT, "zero_count": UINT, "zero_threshold": DOUBLE}
    | {"positive_offset": INT, "positive_counts": pa.list_(UINT)}
    | {"negative_offset": INT, "negative_counts": pa.list_(UINT)},
    Signal.spans: COMMON
    | {"name": LABEL, "trace_id": TEXT, "span_id": TEXT, "parent_span_id": TEXT, "duration_ns": INT}
    | {"kind": LABEL, "status": LABEL, "status_message": TEXT, "flags": INT, "events": TEXT, "links": TEXT},
}
# The column that a filter's bare words search.
SEARCHED = {Signal.logs: "body", Signal.metrics: "name", Signal.spans: "name"}

# Columns that hold the names of an enum's numbers. A number past the end is named by the first.
METRIC_KINDS = {5: "gauge", 7: "sum", 9: "histogram", 10: "exponential_histogram", 11: "summary"}
ENUM_NAMES: dict[Signal, dict[str, list[str]]] = {
    Signal.logs: {},
    Signal.metrics: {
        "kind": [METRIC_KINDS.get(number, "unspecified") for number in range(12)],
        "temporality": ["unspecified", "delta", "cumulative"],
    },
    Signal.spans: {
        "kind": ["unspecified", "internal", "server", "client", "producer", "consumer"],
        "status": ["unset", "ok", "error"],
    },
}

# For each type of attribute that can have a column: its field in AnyValue, and the column's type.
ATTRIBUTE_TYPES = {"string": (1, TEXT), "bool": (2, BOOL), "int": (3, INT), "double": (4, DOUBLE)}


class Attribute(NamedTuple):
    """An attribute that has a column of its own."""

    type: str
    key: str

    @property
    def column(self) -> str:
        return f"attr.{self.type}.{self.key}"

    @classmethod
    def of_column(cls, name: str) -> "Attribute | None":
        return cls(*name.split(".", 2)[1:]) if name.startswith("attr.") else None


class Choices(NamedTuple):
    """What is particular to one table."""

    attributes: tuple[Attribute, ...] = ()
    repetitive: frozenset[str] = frozenset()  # columns of texts that repeat enough for a dictionary


NO_CHOICES = Choices()


def attribute_layout(attributes: tuple[Attribute, ...]) -> Layout:
    return {attribute.column: ATTRIBUTE_TYPES[attribute.type][1] for attribute in attributes}


def context_layouts(signal: Signal) -> list[tuple[str, Layout]]:
    return list(CONTEXTS.items())[: 3 if signal == Signal.metrics else 2]


def record_layout(signal: Signal, attributes: tuple[Attribute, ...]) -> Layout:
    """Shapes name columns by their place here."""
    return RECORDS[signal] | attribute_layout(attributes)


def table_layout(signal: Signal, attributes: tuple[Attribute, ...]) -> Layout:
    layout = KEY | {"node": LABEL, "service": LABEL} | ({"level": LABEL} if signal == Signal.logs else {})
    for part in (record_layout(signal, attributes), *(layout for _, layout in context_layouts(signal))):
        layout |= dict([*list(part.items())[1:], next(iter(part.items()))])
    return layout | {"shape": SHAPE}
