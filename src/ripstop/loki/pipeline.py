"""Turns a selector and its stages into a condition."""

import math
import re
from typing import NamedTuple

import pyarrow as pa

from ripstop import kernels
from ripstop.common.levels import LEVELS, RANKS
from ripstop.errors import BadInput
from ripstop.loki.grammar import Tree, subtrees, tokens, unsupported
from ripstop.loki.labels import DROP, Stages, field_for
from ripstop.loki.quantities import Unit, amounts_in
from ripstop.query.fields.lookup import NEVER_NULL, Field
from ripstop.query.fields.values import NUMBER
from ripstop.query.filter.conditions import (
    CONTAINS,
    EVERYTHING,
    EXISTS,
    NOTHING,
    Condition,
    Term,
    all_of,
    any_of,
    negated,
)
from ripstop.query.filter.text import matches_empty

PLAIN_CHOICES = re.compile(r"(?:[\w/ :@|-]|\\[^\w|])*")  # as Grafana writes a variable with several values
UNITS: tuple[Unit, ...] = "seconds", "bytes"


class Logs(NamedTuple):
    """A query for lines: which, and the stages that change their labels."""

    condition: Condition = EVERYTHING
    stages: Stages = ()


def logs_of(tree: Tree) -> Logs:
    """Read a `logs`, or a `range`, whose stages may follow its duration."""
    conditions: list[Condition] = []
    stages: list[str] = []
    for part in subtrees(tree):
        if part.data in ("logs", "range"):
            inner = logs_of(part)
            conditions = [inner.condition]
            stages = list(inner.stages)
        elif part.data == "parser":
            stages += tokens(part)
        elif part.data == "drop":
            if subtrees(part):
                raise unsupported("`drop` with a matcher")
            stages += (DROP + name for name in tokens(part))
        elif part.data == "line_filter":
            conditions.append(_line_filter(tokens(part)))
        elif part.data != "number":
            conditions.append(_label_filter(part, tuple(stages)))
    return Logs(all_of(conditions), tuple(stages))


def _unquoted(written: str) -> str:
    inside = written[1:-1].encode()
    text = inside if written.startswith("`") else kernels.go_unescaped(inside)
    if text is None:
        raise BadInput(f"parse error: {written} has an escape that is not valid; in backticks nothing is escaped")
    return text.decode(errors="replace")


def _line_filter(words: list[str]) -> Condition:
    operator, *choices = words
    test = "~" if operator.endswith("~") else CONTAINS
    texts = [_unquoted(written) for written in choices if written != "or"]
    found = any_of([Term(None, test, text) if text else EVERYTHING for text in texts])
    return negated(found) if operator.startswith("!") else found


def _label_filter(tree: Tree, stages: Stages) -> Condition:
    if tree.data == "matcher":
        name, operator, written = tokens(tree)
        field = field_for(name, stages)
        text = _unquoted(written)
        found = _matching(field, text) if operator.endswith("~") else _equal(field, text)
        return negated(found) if operator.startswith("!") else found
    if tree.data == "comparison":
        name, operator, *written_amount = tokens(tree)
        amount, unit = _amount("".join(written_amount))
        return _comparison(field_for(name, stages, unit), operator, amount)
    parts = [_label_filter(part, stages) for part in subtrees(tree)]
    return any_of(parts) if tree.data == "any_label" else all_of(parts)


def _comparison(field: Field, operator: str, amount: str) -> Condition:
    """Equality is said by order, so that it compares numbers and not their spellings."""
    if operator in ("=", "=="):
        return all_of([Term(field, ">=", amount), Term(field, "<=", amount)])
    if operator == "!=":
        return any_of([Term(field, "<", amount), Term(field, ">", amount)])
    return Term(field, operator, amount)


def _present(field: Field) -> Condition:
    return EVERYTHING if field in NEVER_NULL else Term(field, EXISTS)


def _equal(field: Field, text: str) -> Condition:
    if not text:
        return negated(_present(field))
    if field == "level":
        return Term(field, "=", LEVELS[RANKS[text]]) if text in RANKS else NOTHING
    return Term(field, "=", text)


def _matching(field: Field, pattern: str) -> Condition:
    """The pattern must match the whole value, which is empty where there is no such label."""
    if pattern == ".*":
        return EVERYTHING
    if pattern == ".+":
        return _present(field)
    choices = pattern[1:-1] if pattern.startswith("(") and pattern.endswith(")") else pattern
    if PLAIN_CHOICES.fullmatch(choices):
        return any_of([_equal(field, re.sub(r"\\(.)", r"\1", choice)) for choice in choices.split("|")])
    whole = Term(field, "~", f"^(?s:{pattern})$")
    return any_of([whole, _equal(field, "")]) if matches_empty(pattern) else whole


def _amount(written: str) -> tuple[str, Unit | None]:
    if re.fullmatch(NUMBER, written):
        return written, None
    for unit in UNITS:
        (amount,) = amounts_in(pa.array([written]), unit).tolist()
        if math.isfinite(amount):
            return repr(amount), unit
    raise BadInput(f"parse error: {written} is not a number, a duration or a size")
