"""The filter language: its tree, which every front end builds, and its parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import lark

from ripstop.errors import BadInput
from ripstop.limits import FILTER_CHARACTERS_MAX, FILTER_NESTING_MAX
from ripstop.query.fields import Field

CONTAINS, EXISTS = "contains", "exists"


@dataclass(frozen=True, slots=True)
class Term:
    """With no `field`, it is about the body, or a span's or metric's name."""

    field: Field | None
    operator: str  # CONTAINS, EXISTS, ~, =, <, <=, > or >=
    value: str = ""
    ignore_case: bool = False


@dataclass(frozen=True, slots=True)
class Not:
    part: "Filter"


@dataclass(frozen=True, slots=True)
class All:
    parts: tuple["Filter", ...] = ()


@dataclass(frozen=True, slots=True)
class Either:
    parts: tuple["Filter", ...]


Filter = Term | Not | All | Either
EVERYTHING = All()

QUOTED = r'"(?:[^"\\]|\\[\s\S])*"'
# `a ~"b"` is a word and a pattern, so only a tilde with space on both sides, or on neither, belongs to a field.
FIELD = rf"([\w@][\w.@\/-]*|{QUOTED})(\s*(?:!=|!~|<=|>=|==?|<|>)|~|\s+~\s)"
GRAMMAR = rf"""
?either: all (_OR all)*
?all: negation (_AND? negation)*
?negation: _NOT negation -> negated
    | "(" either ")"
    | FIELD (VALUE | QUOTED) -> comparison
    | "~" (VALUE | QUOTED) -> pattern
    | (WORD | QUOTED) -> text
_OR.3: /OR(?![^\s("])/
_AND.3: /AND(?![^\s("])/
_NOT.3: /NOT(?![^\s("])/
FIELD.2: /{FIELD}/
QUOTED: /{QUOTED}/
WORD: /(?!(?:OR|AND)(?![^\s()"]))[^\s()"~][^\s()"]*/
VALUE: /[^\s()"]+/
%ignore /\s+/
"""


@cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, start="either", parser="lalr")


def parse_filter(text: str, ignore_case: bool = False) -> Filter:
    if len(text) > FILTER_CHARACTERS_MAX:
        raise BadInput(f"the filter is longer than {FILTER_CHARACTERS_MAX} characters")
    if not text.strip():
        return EVERYTHING
    try:
        return _build(_parser().parse(text), ignore_case, 0)
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        problem = "more must follow" if ended else "this quote never closes" if text[place] == '"' else "unexpected"
        shown = re.sub(r"\s", " ", text[max(0, place - 60) : place + 20])
        raise BadInput(
            f"the filter has an error at character {place + 1}: {problem}; "
            f"put text in double quotes to search for it as it is\n{shown}\n{' ' * min(place, 60)}^"
        ) from None


def _build(tree: lark.Tree[lark.Token], ignore_case: bool, depth: int) -> Filter:
    if depth > FILTER_NESTING_MAX:
        raise BadInput(f"the filter is nested more than {FILTER_NESTING_MAX} deep")
    parts = tuple(_build(child, ignore_case, depth + 1) for child in tree.children if isinstance(child, lark.Tree))
    if parts:
        return Not(parts[0]) if tree.data == "negated" else All(parts) if tree.data == "all" else Either(parts)
    written = str(tree.children[-1])
    field, operator = None, CONTAINS if tree.data == "text" else "~"
    if found := tree.data == "comparison" and re.fullmatch(FIELD, str(tree.children[0])):
        field, operator = _unquoted(found[1]), found[2].strip()
    negated = operator[0] == "!"
    operator = operator[-1] if negated or operator == "==" else operator
    if (operator, written) == ("=", "*"):
        term = Term(field, EXISTS)
    else:
        term = Term(field, operator, _unquoted(written, '"' if operator == "~" else '"\\'), ignore_case)
    return Not(term) if negated else term


def _unquoted(written: str, escapable: str = '"\\') -> str:
    """Any other backslash stands for itself, as in a Windows path or a pattern."""
    if not written.startswith('"'):
        return written
    return re.sub(r"\\([\s\S])", lambda found: found[1] if found[1] in escapable else found[0], written[1:-1])


def quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def terms_of(filter: Filter) -> Iterator[Term]:
    if isinstance(filter, Term):
        yield filter
    else:
        for part in (filter.part,) if isinstance(filter, Not) else filter.parts:
            yield from terms_of(part)


def nodes_of(filter: Filter) -> set[str] | None:
    """Return the only nodes whose rows can match, if the filter plainly says."""
    if isinstance(filter, Term):
        return {filter.value} if filter == Term("node", "=", filter.value) else None
    found = [] if isinstance(filter, Not) else [nodes_of(part) for part in filter.parts]
    known = [nodes for nodes in found if nodes is not None]
    if not known or (isinstance(filter, Either) and len(known) < len(found)):
        return None
    return set.union(*known) if isinstance(filter, Either) else set.intersection(*known)
