"""Turns a selector and its stages into a filter."""

import math
import re
from typing import NamedTuple

import lark
import pyarrow as pa

from ripstop import kernels
from ripstop.common.levels import LEVELS, RANKS
from ripstop.errors import BadInput
from ripstop.loki.grammar import Tree, unsupported
from ripstop.loki.labels import Stages, field_for
from ripstop.loki.quantities import Unit, amounts_in
from ripstop.query.fields import NEVER_NULL, NUMBER, Field
from ripstop.query.predicate import matches_empty
from ripstop.query.syntax import CONTAINS, EVERYTHING, EXISTS, All, Either, Filter, Not, Term

NOTHING = Either(())
PLAIN_CHOICES = re.compile(r"(?:[\w/ :@|-]|\\[^\w|])*")  # as Grafana writes a variable with several values
UNITS: tuple[Unit, ...] = "seconds", "bytes"


class Logs(NamedTuple):
    filter: Filter = EVERYTHING
    stages: Stages = ()


def logs_of(tree: Tree) -> Logs:
    """It takes a `logs`, or a `range`, whose stages may follow its duration."""
    filters, stages = list[Filter](), list[str]()
    for part in subtrees(tree):
        if part.data in ("logs", "range"):
            inner = logs_of(part)
            filters, stages = [inner.filter], list(inner.stages)
        elif part.data == "parser":
            stages += tokens(part)
        elif part.data == "drop":
            if subtrees(part):
                raise unsupported("`drop` with a matcher")
            stages += (f"-{name}" for name in tokens(part))
        elif part.data == "line_filter":
            filters.append(_line_filter(*tokens(part)))
        elif part.data != "number":
            filters.append(_label_filter(part, tuple(stages)))
    return Logs(_every(filters), tuple(stages))


def subtrees(tree: Tree) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, lark.Tree)]


def tokens(tree: Tree) -> list[str]:
    return [str(child) for child in tree.children if isinstance(child, lark.Token)]


def _every(filters: list[Filter]) -> Filter:
    parts = [part for one in filters for part in (one.parts if isinstance(one, All) else [one])]
    return parts[0] if len(parts) == 1 else All(tuple(parts))


def _any(filters: list[Filter]) -> Filter:
    return EVERYTHING if EVERYTHING in filters else filters[0] if len(filters) == 1 else Either(tuple(filters))


def _negated(filter: Filter) -> Filter:
    return EVERYTHING if filter == NOTHING else NOTHING if filter == EVERYTHING else Not(filter)


def _unquoted(written: str) -> str:
    text = written[1:-1].encode() if written[0] == "`" else kernels.go_unescaped(written[1:-1].encode())
    if text is None:
        raise BadInput(f"parse error: {written} has an escape that is not valid; in backticks nothing is escaped")
    return text.decode(errors="replace")


def _line_filter(operator: str, *written: str) -> Filter:
    texts = map(_unquoted, written[::2])
    found = _any([Term(None, "~" if operator[1] == "~" else CONTAINS, text) if text else EVERYTHING for text in texts])
    return _negated(found) if operator[0] == "!" else found


def _label_filter(tree: Tree, stages: Stages) -> Filter:
    if tree.data == "matcher":
        name, operator, written = tokens(tree)
        found = (_matching if operator[-1] == "~" else _equal)(field_for(name, stages), _unquoted(written))
        return _negated(found) if operator[0] == "!" else found
    if tree.data == "comparison":
        name, operator, *written_amount = tokens(tree)
        amount, unit = _amount("".join(written_amount))
        field = field_for(name, stages, unit)
        if operator in ("=", "=="):
            return All((Term(field, ">=", amount), Term(field, "<=", amount)))
        return _any([Term(field, relation, amount) for relation in (("<", ">") if operator == "!=" else [operator])])
    return (_any if tree.data == "any_label" else _every)([_label_filter(part, stages) for part in subtrees(tree)])


def _present(field: Field) -> Filter:
    return EVERYTHING if field in NEVER_NULL else Term(field, EXISTS)


def _equal(field: Field, text: str) -> Filter:
    if not text:
        return _negated(_present(field))
    if field == "level":
        return Term(field, "=", LEVELS[RANKS[text]]) if text in RANKS else NOTHING
    return Term(field, "=", text)


def _matching(field: Field, pattern: str) -> Filter:
    """The pattern must match the whole value, which is empty where there is no such label."""
    if pattern in (".*", ".+"):
        return EVERYTHING if pattern == ".*" else _present(field)
    choices = pattern[1:-1] if pattern[:1] + pattern[-1:] == "()" else pattern
    if PLAIN_CHOICES.fullmatch(choices):
        return _any([_equal(field, re.sub(r"\\(.)", r"\1", choice)) for choice in choices.split("|")])
    absent = [_equal(field, "")] * matches_empty(pattern)
    return _any([Term(field, "~", f"^(?s:{pattern})$"), *absent])


def _amount(written: str) -> tuple[str, Unit | None]:
    if re.fullmatch(NUMBER, written):
        return written, None
    for unit in UNITS:
        if math.isfinite(amount := float(amounts_in(pa.array([written]), unit)[0])):
            return repr(amount), unit
    raise BadInput(f"parse error: {written} is not a number, a duration or a size")
