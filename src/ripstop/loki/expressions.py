"""A LogQL query as a value: log lines, or numbers worked out from them."""

from dataclasses import dataclass
from functools import lru_cache

from ripstop.common.units import TIME_END, parse_duration
from ripstop.errors import BadInput
from ripstop.loki.grammar import Tree, parse
from ripstop.loki.pipeline import Logs, logs_of, subtrees, tokens

RANKINGS = "topk", "bottomk"


@dataclass(frozen=True)
class Number:
    value: float
    is_vector: bool = False


@dataclass(frozen=True)
class OverTime:
    function: str
    logs: Logs
    range: int
    offset: int


@dataclass(frozen=True)
class Aggregation:
    function: str
    inner: "Metric"
    labels: tuple[str, ...]
    without: bool
    count: int  # of a ranking


@dataclass(frozen=True)
class Binary:
    operator: str
    left: "Metric"
    right: "Metric"
    as_bool: bool


Metric = Number | OverTime | Aggregation | Binary


@lru_cache(64)  # dashboards ask the same again and again
def expression_of(text: str) -> Logs | Metric:
    tree = parse(text)
    return logs_of(tree) if tree.data == "logs" else _metric(tree)


def logs_in(text: str) -> Logs:
    """No query is one for every line."""
    if not isinstance(found := expression_of(text) if text.strip() else Logs(), Logs):
        raise BadInput('this call takes a query for log lines, such as {service_name="api"}')
    return found


def _metric(tree: Tree) -> Metric:
    parts, words = subtrees(tree), [word.lower() for word in tokens(tree)]
    if tree.data in ("number", "vector"):
        return Number(_number(parts[0] if parts else tree), bool(parts))
    if tree.data == "binary":
        return Binary(words[0], _metric(parts[0]), _metric(parts[1]), "bool" in words)
    if tree.data == "over_time":
        return _over_time(words[0], parts[0])
    grouping = next((tokens(part) for part in parts if part.data == "grouping"), ["by"])
    *counts, inner = (part for part in parts if part.data != "grouping")
    if (words[0] in RANKINGS) != bool(counts) or (
        counts and not (_number(counts[0]) >= 1 > _number(counts[0]) % 1 == 0)
    ):
        raise BadInput(f"parse error: {words[0]} takes {'a whole' if words[0] in RANKINGS else 'no'} number first")
    count = int(_number(counts[0])) if counts else 0
    return Aggregation(words[0], _metric(inner), tuple(grouping[1:]), grouping[0].lower() == "without", count)


def _over_time(function: str, tree: Tree) -> OverTime:
    logs = logs_of(tree)
    while not tokens(tree):
        (tree,) = subtrees(tree)
    written = next((tokens(part) for part in subtrees(tree) if part.data == "number"), ["0s"])
    length, offset = parse_duration(tokens(tree)[0]), parse_duration(written[-1]) * (-1 if written[0] == "-" else 1)
    if not 0 < length < TIME_END // 4 or abs(offset) > TIME_END // 4:
        raise BadInput("a range must be above zero, and neither it nor an offset may pass 70 years")
    return OverTime(function, logs, length, offset)


def _number(tree: Tree) -> float:
    try:
        return float(written := "".join(tokens(tree)))
    except ValueError:
        raise BadInput(f"parse error: {written} is not a number") from None
