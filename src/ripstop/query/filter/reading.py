"""Reads a filter as a person typed it: for a question as it was plainly meant, and for a removal only if it is sure."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ripstop.errors import BadInput
from ripstop.limits import FILTER_CHARACTERS_MAX
from ripstop.otlp.batch import Signal
from ripstop.query.filter.compiler import compile_condition
from ripstop.query.filter.conditions import Condition
from ripstop.query.filter.doubts import CONNECTIVES, Doubt, doubts_of
from ripstop.query.filter.parser import QUOTED, Element, elements_of, parse_filter

CURLY_QUOTES = re.compile(rf'{QUOTED}|(?<![^\s(=~<>])[\u201c\u201d\u201e]([^\u201c\u201d"]*)[\u201c\u201d](?![^\s)])')
SPACE_OUTSIDE_QUOTES = re.compile(rf"({QUOTED})|\s+")
# The kinds of element beside which a connective is no word of a phrase.
ENDS_A_TEST = "comparison", "pattern", "text", ")"
STARTS_A_TEST = "comparison", "pattern", "text", "(", "NOT"


class Reading(NamedTuple):
    """A filter as it is read."""

    filter: str  # in the language's own spelling
    is_respelled: bool
    condition: Condition
    doubts: list[Doubt]  # of that spelling


def read_filter(typed: str, signal: Signal, ignore_case: bool = False) -> Reading:
    straight = _with_straight_quotes(typed)
    condition = parse_filter(straight, ignore_case)
    filter = _with_keywords(straight)
    if filter != straight:
        condition = parse_filter(filter, ignore_case)
    doubts = doubts_of(filter, signal)
    if doubts:
        try:
            compile_condition(condition, signal)
        except BadInput as error:  # as for `level=warn,error`
            meant = as_meant(filter, doubts)
            raise BadInput(f"{error}; you may mean: {meant}") if meant else error from None
    return Reading(filter, filter != typed, condition, doubts)


def require_sure(typed: str, signal: Signal, what: str = "a filter that removes rows") -> None:
    """Raise BadInput if the filter may not say what was meant. The message calls it `what`."""
    filter, is_respelled, _, doubts = read_filter(typed, signal)
    if is_respelled:
        raise BadInput(f"{what} must be spelled exactly; write: {filter}")
    if not doubts:
        return
    message = f"{doubts[0].reading}, and {what} must leave no doubt"
    if meant := as_meant(filter, doubts):
        message += f"\n  you may mean: {meant}"
    if all(doubt.literal for doubt in doubts):
        message += (
            f"\n  or, for just what it says: {_edited(filter, [(it.start, it.end, it.literal) for it in doubts])}"
        )
    raise BadInput(message)


def as_meant(filter: str, doubts: list[Doubt]) -> str | None:
    """Return the filter with what was likely meant in place of these doubts, if that is known and is a filter."""
    meant = _edited(filter, [(doubt.start, doubt.end, doubt.meant) for doubt in doubts])
    meant = SPACE_OUTSIDE_QUOTES.sub(lambda found: found[1] or " ", meant).strip()
    try:
        parse_filter(meant)
    except BadInput:
        return None
    return meant if any(doubt.meant is not None for doubt in doubts) else None


def _edited(filter: str, edits: Iterable[tuple[int, int, str | None]]) -> str:
    """Each edit is a start, an end and what to put there, if anything. They are in order."""
    pieces: list[str] = []
    copied = 0
    for start, end, replacement in edits:
        if replacement is not None:
            pieces += filter[copied:start], replacement
            copied = end
    return "".join([*pieces, filter[copied:]])


def _with_straight_quotes(filter: str) -> str:
    def straight(found: re.Match[str]) -> str:
        return found[0] if found[1] is None or found[1].endswith("\\") else f'"{found[1]}"'

    return filter if filter.isascii() or len(filter) > FILTER_CHARACTERS_MAX else CURLY_QUOTES.sub(straight, filter)


def _with_keywords(filter: str) -> str:
    """Write AND, OR and NOT for their other spellings, where they stand between tests and not among words."""
    elements = list(elements_of(filter))
    edits = []
    for place in reversed(range(len(elements) - 1)):  # so that in `a=1 and not b=2`, NOT follows the `and`
        word = elements[place]
        keyword = CONNECTIVES.get(word.value.lower()) if word.kind == "word" else None
        if (
            keyword
            and elements[place + 1].kind in STARTS_A_TEST
            and _may_follow(elements[max(0, place - 2) : place], keyword)
        ):
            elements[place] = word._replace(kind=keyword)
            edits.append((word.start, word.end, keyword))
    return _edited(filter, reversed(edits))


def _may_follow(before: list[Element], keyword: str) -> bool:
    """`before` has the two elements before it, if there are so many."""
    if keyword != "NOT":
        return bool(before) and before[-1].kind in ENDS_A_TEST
    if not before or before[-1].kind != "word":
        return True
    return CONNECTIVES.get(before[-1].value.lower()) in ("AND", "OR") and _may_follow(before[:-1], "AND")
