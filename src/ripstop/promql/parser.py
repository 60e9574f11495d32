"""Turns a parse tree into an expression, and checks its types."""

import math
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from ripstop.errors import BadInput
from ripstop.promql.expressions import (
    AGGREGATIONS,
    EXPERIMENTAL,
    FUNCTIONS,
    Aggregated,
    Binary,
    Call,
    Duration,
    DurationCall,
    Expression,
    Number,
    Query,
    Selection,
    Signature,
    String,
    Subquery,
    Type,
)
from ripstop.promql.grammar import CACHED_CHARACTERS_MAX, Tree, parse
from ripstop.promql.literals import moment_ms, seconds_in, unquoted
from ripstop.query.filter.text import matches_empty
from ripstop.query.vectors.aggregation import RANKINGS, Aggregation
from ripstop.query.vectors.labels import NAME, Grouping
from ripstop.query.vectors.matching import Matching
from ripstop.query.vectors.operators import COMPARISONS, SET_OPERATORS, TRIMS, Operator
from ripstop.query.vectors.relabel import anchored
from ripstop.query.vectors.selection import Matcher

NAMED_NUMBERS = {"inf": math.inf, "nan": math.nan}
DURATION_FUNCTIONS = {"step": 0, "range": 0, "min_of": 2, "max_of": 2}  # and how many operands each takes
OPERAND_TYPES = Type.SCALAR, Type.VECTOR


def query_of(text: str) -> Query:
    return (_cached_query if len(text) <= CACHED_CHARACTERS_MAX else _query)(text)


def matchers_in(text: str) -> tuple[Matcher, ...]:
    """Read a query that must be a plain selector."""
    expression = query_of(text).expression
    if not isinstance(expression, Selection) or expression != Selection(expression.matchers):
        raise BadInput(f'{text!r} is not a selector, such as up{{job="node"}}')
    return expression.matchers


def _query(text: str) -> Query:
    tree, strings = parse(text)
    builder = _Builder(list(map(unquoted, strings)))
    expression = builder.build(tree)
    return Query(expression, builder.selections, frozenset(builder.labels), builder.is_ordered)


_cached_query = lru_cache(256)(_query)  # dashboards and rules ask the same again and again


def _invalid(reason: str) -> BadInput:
    return BadInput(f"parse error: {reason}")


class _Builder:
    """Has a method for each of the grammar's kinds of expression, which takes that node's children."""

    def __init__(self, strings: list[str]) -> None:
        self._strings = strings
        self.selections: list[tuple[Matcher, ...]] = []
        self.labels: set[str] = set()
        self.is_ordered = False

    def build(self, tree: Tree) -> Expression:
        expression: Expression = getattr(self, tree.data)(*tree.children)
        return expression

    def number(self, token: str) -> Expression:
        return Number(seconds_in(token))

    def string(self, token: str) -> Expression:
        return String(self._text(token))

    def brackets(self, inner: Tree) -> Expression:
        return self.build(inner)

    def selector(self, *parts: Any) -> Expression:
        names = [str(part) for part in parts if isinstance(part, str)]
        matchers = [self._matcher(*part.children) for part in parts[len(names) :]]
        if names and not matchers and names[0].lower() in NAMED_NUMBERS:
            return Number(NAMED_NUMBERS[names[0].lower()])
        if names and any(matcher.name == NAME for matcher in matchers):
            raise _invalid("metric name must not be set twice")
        if not names and all(map(_passes_absent_label, matchers)):
            raise _invalid("vector selector must contain at least one non-empty matcher")
        self.selections.append((*(Matcher(NAME, "=", name) for name in names), *matchers))
        return Selection(self.selections[-1])

    def range(self, inner: Tree, length: Tree) -> Expression:
        selection = self.build(inner)
        if inner.data != "selector" or not isinstance(selection, Selection):
            raise _invalid("a range must follow a vector selector, before any offset or @")
        return replace(selection, type=Type.RANGE, length=_duration(length))

    def subquery(self, inner: Tree, length: Tree, step: "Tree | None" = None) -> Expression:
        expression = self.build(inner)
        if expression.type != Type.VECTOR:
            raise _invalid(f"subquery is only allowed on instant vector, got {expression.type} instead")
        return Subquery(expression, _duration(length), None if step is None else _duration(step))

    def shifted(self, inner: Tree, offset: Tree) -> Expression:
        return self._modified(inner, "offset", offset=_duration(offset))

    def pinned(self, inner: Tree, moment: Tree) -> Expression:
        written = "".join(map(str, moment.children)).lower()
        if written in ("start()", "end()"):
            return self._modified(inner, "@", at=written.removesuffix("()"))
        at = moment_ms(seconds_in(written.lstrip("+-")))
        return self._modified(inner, "@", at=-at if written.startswith("-") else at)

    def signed(self, sign: str, inner: Tree) -> Expression:
        operand = self.build(inner)
        if operand.type not in OPERAND_TYPES:
            raise _invalid(f"unary expression only allowed on a scalar or an instant vector, got {operand.type}")
        if sign == "+":
            return operand
        if isinstance(operand, Number):
            return Number(-operand.value)
        return Binary(Operator("*"), operand, Number(-1), Matching(), operand.type)

    def binary(self, first: Tree, symbol: str, modifiers: Any, second: Tree) -> Expression:
        left = self.build(first)
        right = self.build(second)
        clauses = [child for child in modifiers.children if not isinstance(child, str)]
        operator = Operator(symbol.lower(), as_bool=len(clauses) < len(modifiers.children))
        matching = self._matching(*clauses) if clauses else Matching()
        _check_operands(operator, matching, {left.type, right.type})
        return Binary(operator, left, right, matching, left.type if left.type == right.type else Type.VECTOR)

    def call(self, name: str, *parts: Any) -> Expression:
        clauses = {part.data: part.children for part in parts}
        function = name.lower() if name.lower() in AGGREGATIONS else str(name)
        signature = AGGREGATIONS.get(function) or FUNCTIONS.get(function)
        if function in EXPERIMENTAL:
            raise _invalid(f"Ripstop does not support {function}, which is experimental in Prometheus")
        if signature is None:
            raise _invalid(f'unknown function with name "{function}"')
        arguments = tuple(map(self.build, clauses["arguments"]))
        _check_arguments(function, signature, arguments)
        self.is_ordered |= function in ("sort", "sort_desc", *RANKINGS)
        texts = [argument.value for argument in arguments if isinstance(argument, String)]
        if function == "label_replace":
            target, _, source, pattern = texts
            _passes_empty(pattern)
            self.labels.update([self._label(target), source])
        elif texts:
            target, *rest = texts  # label_join's second is its separator
            self.labels.update(map(self._label, [target, *rest[1:]]))
        if function in FUNCTIONS:
            if "grouping" in clauses:
                raise _invalid(f"{function} is not an aggregation, so takes no `by` or `without`")
            return Call(function, arguments, signature.gives)
        grouping = Grouping()
        if "grouping" in clauses:
            keyword, labels = clauses["grouping"]
            names = self._labels(labels)
            grouping = Grouping((*names, NAME), without=True) if keyword.lower() == "without" else Grouping(names)
        *parameters, inner = arguments
        how = Aggregation(function, grouping, *texts)
        return Aggregated(inner, how, parameters[0] if parameters and not texts else None)

    def _modified(self, inner: Tree, modifier: str, **change: Duration | str) -> Expression:
        expression = self.build(inner)
        if inner.data == "brackets" or not isinstance(expression, Selection | Subquery):
            raise _invalid(f"{modifier} modifier must be preceded by a selector or a subquery")
        if any(getattr(expression, field) is not None for field in change):
            raise _invalid(f"{modifier} may not be set multiple times")
        return replace(expression, **change)

    def _matcher(self, *tokens: Any) -> Matcher:
        if len(tokens) == 1:
            return Matcher(NAME, "=", self._text(*tokens))
        name, operator, value = tokens
        matcher = Matcher(self._label(self._text(name)), operator.value, self._text(value))
        _passes_absent_label(matcher)
        self.labels.add(matcher.name)
        return matcher

    def _matching(self, matching: Any, many: Any = None) -> Matching:
        keyword, labels = matching.children
        on = Grouping(self._labels(labels), without=keyword.lower() == "ignoring")
        if many is None:
            return Matching(on)
        side, *listed = many.children
        included = self._labels(*listed) if listed else ()
        if not on.without and (shared := set(on.names) & set(included)):
            raise _invalid(f'label "{min(shared)}" must not occur in ON and GROUP clause at once')
        return Matching(on, "left" if side.lower() == "group_left" else "right", included)

    def _labels(self, tree: Any) -> tuple[str, ...]:
        names = tuple(self._label(self._text(token)) for token in tree.children)
        self.labels.update(names)
        return names

    def _label(self, name: str) -> str:
        if not name:
            raise _invalid("a label's name cannot be empty")
        return name

    def _text(self, token: str) -> str:
        """Return a bare name, or the string that a token stands for."""
        return self._strings[int(token[1:-1])] if token.startswith('"') else str(token)


def _duration(tree: Any) -> Duration:
    if tree.data == "number":
        return seconds_in(*tree.children)
    (function,) = (child.lower() for child in tree.children if isinstance(child, str))
    operands = tuple(_duration(child) for child in tree.children if not isinstance(child, str))
    if tree.data == "duration_call" and DURATION_FUNCTIONS.get(function) != len(operands):
        raise _invalid("a duration may call only step(), range(), min_of(a, b) and max_of(a, b)")
    return DurationCall(function, (0.0, *operands) if len(operands) == 1 else operands)


def _passes_absent_label(matcher: Matcher) -> bool:
    """Raise BadInput if its pattern is not valid."""
    holds = _passes_empty(matcher.value) if "~" in matcher.operator else not matcher.value
    return holds != matcher.operator.startswith("!")


def _passes_empty(pattern: str) -> bool:
    matches_empty(pattern)  # which refuses the like of `a)(b`, as it would not once that is anchored
    return matches_empty(anchored(pattern))


def _check_operands(operator: Operator, matching: Matching, types: set[Type]) -> None:
    is_comparison = operator.symbol in COMPARISONS
    if not types.issubset(OPERAND_TYPES):
        raise _invalid("binary expression must contain only scalar and instant vector types")
    if operator.as_bool and not is_comparison:
        raise _invalid("bool modifier can only be used on comparison operators")
    if is_comparison and not operator.as_bool and types == {Type.SCALAR}:
        raise _invalid("comparisons between scalars must use BOOL modifier")
    if operator.symbol in TRIMS and types == {Type.SCALAR}:
        raise _invalid(f'"{operator.symbol}" trims histograms, and cannot be used between scalars')
    if Type.SCALAR in types and matching.on.names:
        raise _invalid("vector matching only allowed between instant vectors")
    if operator.symbol in SET_OPERATORS and Type.SCALAR in types:
        raise _invalid(f'set operator "{operator.symbol}" not allowed in binary scalar expression')
    if operator.symbol in SET_OPERATORS and matching.many:
        raise _invalid(f'no grouping allowed for "{operator.symbol}" operation')


def _check_arguments(function: str, signature: Signature, arguments: tuple[Expression, ...]) -> None:
    most = len(signature.takes)
    if len(arguments) < most - signature.optional or (len(arguments) > most and not signature.repeats):
        raise _invalid(f'expected {most} argument(s) in call to "{function}", got {len(arguments)}')
    for place, argument in enumerate(arguments):
        wanted = signature.takes[min(place, most - 1)]
        if argument.type != wanted:
            raise _invalid(f'expected type {wanted} in call to "{function}", got {argument.type}')
