"""Turns a filter's tree into the predicates that test it."""

import re

from ripstop import kernels
from ripstop.common.levels import LEVELS, RANKS
from ripstop.errors import BadInput
from ripstop.otlp.batch import Signal
from ripstop.query import syntax
from ripstop.query.fields import Field
from ripstop.query.predicate import (
    ORDERINGS,
    Conjunction,
    Contains,
    Disjunction,
    Equals,
    Exists,
    JsonBody,
    Negation,
    Ordered,
    Pattern,
    Predicate,
)

IDS = {"trace_id", "span_id", "parent_span_id"}


def compile_filter(filter: syntax.Filter, signal: Signal) -> Predicate:
    if isinstance(filter, syntax.Term):
        return _compile_term(filter, signal)
    if isinstance(filter, syntax.Not):
        return Negation(compile_filter(filter.part, signal))
    parts = [compile_filter(part, signal) for part in filter.parts]
    return Conjunction(parts) if isinstance(filter, syntax.All) else Disjunction(parts)


def _compile_term(term: syntax.Term, signal: Signal) -> Predicate:
    field, relation, text = term.field, term.operator, term.value
    fold = term.ignore_case and text.lower() != text.upper()
    if relation == "~":
        return Pattern(signal, field, text, term.ignore_case)
    if field is None or relation == syntax.CONTAINS:
        plain, escaped = _contains(signal, field, text, fold), kernels.escaped(text.encode()).decode()
        if escaped == text or field is not None:
            return plain
        return Disjunction([plain, Conjunction([JsonBody(), _contains(signal, field, escaped, fold)])])
    if relation == syntax.EXISTS:
        return Exists(signal, field)
    if field == "level" and signal == Signal.logs:
        return Disjunction([Equals(signal, field, level) for level in _levels(relation, text)])
    if relation != "=":
        return Ordered(signal, field, relation, text)
    spellings = {text, text.lower()} if field in IDS else {text}
    parts: list[Predicate] = [Equals(signal, field, spelling) for spelling in spellings]
    parts += [Pattern(signal, field, f"^{as_pattern(text)}$", True)] if fold else []
    return Disjunction(parts) if len(parts) > 1 else parts[0]


def _contains(signal: Signal, field: Field | None, text: str, fold: bool) -> Predicate:
    if not text:
        return Conjunction([])
    if fold and not text.isascii():
        return Pattern(signal, field, as_pattern(text), True)
    return Contains(signal, field, text, fold)


def _levels(relation: str, name: str) -> list[str]:
    rank = RANKS.get(name.lower())
    if rank is None or (not rank and relation != "="):
        raise BadInput(f"{name!r} is not a level to compare with; they are {', '.join(LEVELS[1:])}")
    if relation == "=":
        return [LEVELS[rank]]
    return [level for other, level in enumerate(LEVELS) if other and ORDERINGS[relation][0](other, rank)]


def as_pattern(text: str) -> str:
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", text)
