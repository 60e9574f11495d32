"""Reads the filter language."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from ripstop.common.deferred import lark
from ripstop.errors import BadInput
from ripstop.limits import FILTER_CHARACTERS_MAX, FILTER_NESTING_MAX
from ripstop.query.filter.conditions import CONTAINS, EVERYTHING, EXISTS, All, Condition, Either, Not, Term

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
SHOWN_BEFORE, SHOWN_AFTER = 60, 20  # characters around an error


class Element(NamedTuple):
    """A term, a keyword or a parenthesis, where it stands in a filter."""

    kind: str  # word, text (which is quoted), pattern, comparison, or else just what is written
    start: int
    end: int
    value: str = ""  # as it is written
    field: str = ""
    operator: str = ""


@cache
def _parser() -> "lark.Lark":
    return lark.Lark(GRAMMAR, start="either", parser="lalr")


def parse_filter(text: str, ignore_case: bool = False) -> Condition:
    if len(text) > FILTER_CHARACTERS_MAX:
        raise BadInput(f"the filter is longer than {FILTER_CHARACTERS_MAX} characters")
    if not text.strip():
        return EVERYTHING
    try:
        return _build(_parser().parse(text), ignore_case, 0)
    except lark.UnexpectedInput as error:
        raise _syntax_error(text, error) from None


@lru_cache(1)  # reading one filter asks for them twice
def elements_of(text: str) -> tuple[Element, ...]:
    """Return those of a valid filter, in order."""
    tokens = _parser().parse_interactive(text).iter_parse()
    elements = []
    for token in tokens:
        start = token.start_pos or 0
        if token.type in ("FIELD", "TILDE"):
            value = next(tokens)
            field, operator = _field_and_operator(token) if token.type == "FIELD" else ("", "~")
            kind = "comparison" if token.type == "FIELD" else "pattern"
            elements.append(Element(kind, start, value.end_pos or 0, str(value), field, operator))
        else:
            kind = {"WORD": "word", "QUOTED": "text"}.get(token.type, str(token))
            elements.append(Element(kind, start, start + len(token), str(token)))
    return tuple(elements)


def _syntax_error(text: str, error: "lark.UnexpectedInput") -> BadInput:
    if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
        place = len(text)
        problem = "more must follow"
    else:
        place = error.pos_in_stream or 0
        problem = "this quote never closes" if text[place] == '"' else "unexpected"
    shown = re.sub(r"\s", " ", text[max(0, place - SHOWN_BEFORE) : place + SHOWN_AFTER])
    return BadInput(
        f"the filter has an error at character {place + 1}: {problem}; "
        f"put text in double quotes to search for it as it is\n{shown}\n{' ' * min(place, SHOWN_BEFORE)}^"
    )


def _build(tree: "lark.Tree[lark.Token]", ignore_case: bool, depth: int) -> Condition:
    if depth > FILTER_NESTING_MAX:
        raise BadInput(f"the filter is nested more than {FILTER_NESTING_MAX} deep")
    if tree.data == "text":
        return _term(None, CONTAINS, str(tree.children[0]), ignore_case)
    if tree.data == "pattern":
        return _term(None, "~", str(tree.children[0]), ignore_case)
    if tree.data == "comparison":
        field_and_operator, written = map(str, tree.children)
        return _comparison(field_and_operator, written, ignore_case)
    parts = tuple(_build(child, ignore_case, depth + 1) for child in tree.children if isinstance(child, lark.Tree))
    if tree.data == "negated":
        return Not(parts[0])
    return All(parts) if tree.data == "all" else Either(parts)


def _field_and_operator(written: str) -> tuple[str, str]:
    found = re.fullmatch(FIELD, written)
    assert found, "the lexer matched this very pattern"
    return unquoted(found[1]), found[2].strip()


def _comparison(field_and_operator: str, written: str, ignore_case: bool) -> Condition:
    field, operator = _field_and_operator(field_and_operator)
    if operator in ("!=", "!~"):
        return Not(_term(field, operator.removeprefix("!"), written, ignore_case))
    return _term(field, "=" if operator == "==" else operator, written, ignore_case)


def _term(field: str | None, operator: str, written: str, ignore_case: bool) -> Term:
    if operator == "=" and written == "*":
        return Term(field, EXISTS)
    value = unquoted(written, escapable='"') if operator == "~" else unquoted(written)
    return Term(field, operator, value, ignore_case, lenient=True)


def unquoted(written: str, escapable: str = '"\\') -> str:
    """Any other backslash stands for itself, as in a Windows path or a pattern."""
    if not written.startswith('"'):
        return written
    return re.sub(r"\\([\s\S])", lambda found: found[1] if found[1] in escapable else found[0], written[1:-1])
