"""A LogQL query as a value: log lines, or numbers worked out from them."""

from dataclasses import dataclass
from functools import lru_cache

from ripstop.common.units import TIME_END, parse_duration
from ripstop.errors import BadInput
from ripstop.loki.grammar import Tree, parse, subtrees, tokens
from ripstop.loki.pipeline import Logs, logs_of
from ripstop.query.vectors.aggregation import RANKINGS, Aggregation
from ripstop.query.vectors.labels import Grouping
from ripstop.query.vectors.operators import LOGQL_DIVISION, SET_OPERATORS, Operator


@dataclass(frozen=True)
class Number:
    value: float
    is_vector: bool = False


@dataclass(frozen=True)
class OverTime:
    """A function of the lines in the range that ends `offset` before each time."""

    function: str
    logs: Logs
    range: int
    offset: int


@dataclass(frozen=True)
class Aggregated:
    inner: "Metric"
    how: Aggregation
    kept: int  # how many series a ranking keeps


@dataclass(frozen=True)
class Binary:
    operator: Operator
    left: "Metric"
    right: "Metric"


Metric = Number | OverTime | Aggregated | Binary


@lru_cache(64)  # dashboards ask the same again and again
def expression_of(text: str) -> Logs | Metric:
    tree = parse(text)
    return logs_of(tree) if tree.data == "logs" else _metric(tree)


def logs_in(text: str) -> Logs:
    """Return a query that must be for log lines. No query is one for every line."""
    expression = expression_of(text) if text.strip() else Logs()
    if not isinstance(expression, Logs):
        raise BadInput('this call takes a query for log lines, such as {service_name="api"}')
    return expression


def _metric(tree: Tree) -> Metric:
    parts = subtrees(tree)
    words = [word.lower() for word in tokens(tree)]
    if tree.data == "number":
        return Number(_number(tree))
    if tree.data == "vector":
        return Number(_number(parts[0]), is_vector=True)
    if tree.data == "binary":
        left, right = map(_metric, parts)
        if words[0] in SET_OPERATORS and (_is_scalar(left) or _is_scalar(right)):
            raise BadInput(f"`{words[0]}` joins series, not numbers; write vector(0) for a series of zeros")
        return Binary(Operator(LOGQL_DIVISION if words[0] == "/" else words[0], "bool" in words), left, right)
    if tree.data == "over_time":
        return _over_time(words[0], parts[0])
    return _aggregated(words[0], parts)


def _aggregated(function: str, parts: list[Tree]) -> Aggregated:
    keyword, *labels = next((tokens(part) for part in parts if part.data == "grouping"), ["by"])
    *numbers, inner = (part for part in parts if part.data != "grouping")
    kept = _number(numbers[0]) if numbers else 0.0
    if function in RANKINGS and (kept < 1 or not kept.is_integer()):
        raise BadInput(f"parse error: {function} takes a whole number first")
    if function not in RANKINGS and numbers:
        raise BadInput(f"parse error: {function} takes no number first")
    series = _metric(inner)
    if _is_scalar(series):
        raise BadInput(f"{function} takes series, not a number")
    return Aggregated(series, Aggregation(function, Grouping(tuple(labels), keyword.lower() == "without")), int(kept))


def _is_scalar(metric: Metric) -> bool:
    if isinstance(metric, Binary):
        return _is_scalar(metric.left) and _is_scalar(metric.right)
    return isinstance(metric, Number) and not metric.is_vector


def _over_time(function: str, tree: Tree) -> OverTime:
    logs = logs_of(tree)
    while not tokens(tree):  # it is in brackets
        (tree,) = subtrees(tree)
    length = parse_duration(tokens(tree)[0])
    *sign, written = next((tokens(part) for part in subtrees(tree) if part.data == "number"), ["0s"])
    offset = -parse_duration(written) if sign == ["-"] else parse_duration(written)
    if not 0 < length < TIME_END // 4 or abs(offset) > TIME_END // 4:
        raise BadInput("a range must be above zero, and neither it nor an offset may pass 70 years")
    return OverTime(function, logs, length, offset)


def _number(tree: Tree) -> float:
    written = "".join(tokens(tree))
    try:
        return float(written)
    except ValueError:
        raise BadInput(f"parse error: {written} is not a number") from None
