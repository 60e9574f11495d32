"""A PromQL query as a value, and the types of its functions."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from ripstop.query.vectors.aggregation import Aggregation
from ripstop.query.vectors.functions import OF_FLOATS, OF_HISTOGRAMS, OF_TIMES
from ripstop.query.vectors.matching import Matching
from ripstop.query.vectors.operators import Operator
from ripstop.query.vectors.selection import Matcher


class Type(StrEnum):
    SCALAR = "scalar"
    STRING = "string"
    VECTOR = "instant vector"
    RANGE = "range vector"


class DurationCall(Struct, frozen=True):
    """A duration that is worked out by an operator or a function, perhaps from the query's step or range."""

    function: str
    operands: tuple["Duration", ...]


Duration = float | DurationCall  # in seconds


class Number(Struct, frozen=True):
    value: float
    type: Type = Type.SCALAR


class String(Struct, frozen=True):
    value: str
    type: Type = Type.STRING


class Selection(Struct, frozen=True):
    """The latest sample of each series that matches, or with a `length` all its samples in that time."""

    matchers: tuple[Matcher, ...]
    type: Type = Type.VECTOR
    length: Duration | None = None
    offset: Duration | None = None
    at: int | str | None = None  # milliseconds, "start" or "end"


class Subquery(Struct, frozen=True):
    inner: "Expression"
    length: Duration
    step: Duration | None
    offset: Duration | None = None
    at: int | str | None = None
    type: Type = Type.RANGE


class Call(Struct, frozen=True):
    function: str
    arguments: tuple["Expression", ...]
    type: Type


class Aggregated(Struct, frozen=True):
    inner: "Expression"
    how: Aggregation
    parameter: "Expression | None"
    type: Type = Type.VECTOR


class Binary(Struct, frozen=True):
    operator: Operator
    left: "Expression"
    right: "Expression"
    matching: Matching
    type: Type


Expression = Number | String | Selection | Subquery | Call | Aggregated | Binary


class Query(NamedTuple):
    expression: Expression
    selections: list[tuple[Matcher, ...]]  # the matchers of each of its selectors
    labels: frozenset[str]  # all that it names
    is_ordered: bool  # by a sort or a ranking


class Signature(NamedTuple):
    takes: tuple[Type, ...]
    gives: Type = Type.VECTOR
    optional: int = 0  # how many of the last may be left out
    repeats: bool = False  # the last may


SCALAR, STRING, VECTOR, RANGE = Type
OF_RANGES = (
    *("rate", "increase", "irate", "delta", "idelta", "deriv", "changes", "resets"),
    *(f"{name}_over_time" for name in ("sum", "avg", "min", "max", "stddev", "stdvar", "count")),
    *(f"{name}_over_time" for name in ("first", "last", "present", "absent")),
)
FUNCTIONS = {
    **dict.fromkeys((*OF_FLOATS, *OF_HISTOGRAMS, "absent", "sort", "sort_desc", "timestamp"), Signature((VECTOR,))),
    **dict.fromkeys(OF_TIMES, Signature((VECTOR,), optional=1)),
    **dict.fromkeys(OF_RANGES, Signature((RANGE,))),
    "clamp": Signature((VECTOR, SCALAR, SCALAR)),
    "clamp_max": Signature((VECTOR, SCALAR)),
    "clamp_min": Signature((VECTOR, SCALAR)),
    "histogram_fraction": Signature((SCALAR, SCALAR, VECTOR)),
    "histogram_quantile": Signature((SCALAR, VECTOR)),
    "label_join": Signature((VECTOR, STRING, STRING, STRING), optional=1, repeats=True),
    "label_replace": Signature((VECTOR, STRING, STRING, STRING, STRING)),
    "pi": Signature((), SCALAR),
    "predict_linear": Signature((RANGE, SCALAR)),
    "quantile_over_time": Signature((SCALAR, RANGE)),
    "round": Signature((VECTOR, SCALAR), optional=1),
    "scalar": Signature((VECTOR,), SCALAR),
    "time": Signature((), SCALAR),
    "vector": Signature((SCALAR,)),
}
AGGREGATIONS = {
    **dict.fromkeys(("sum", "avg", "min", "max", "stddev", "stdvar", "count", "group"), Signature((VECTOR,))),
    **dict.fromkeys(("topk", "bottomk", "quantile"), Signature((SCALAR, VECTOR))),
    "count_values": Signature((STRING, VECTOR)),
}
EXPERIMENTAL = (
    *("info", "limitk", "limit_ratio", "histogram_quantiles", "double_exponential_smoothing", "mad_over_time"),
    *("sort_by_label", "sort_by_label_desc", "start", "end", "step", "range", "min_of", "max_of", "start_timestamp"),
    *(f"ts_of_{name}_over_time" for name in ("first", "last", "min", "max")),
)
