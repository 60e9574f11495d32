"""Reads PromQL into a parse tree."""

import re
from functools import cache, lru_cache
from typing import TypeAlias

from ripstop.common.deferred import lark
from ripstop.errors import BadInput
from ripstop.limits import PROMQL_CHARACTERS_MAX, PROMQL_NESTING_MAX

Tree: TypeAlias = "lark.Tree[lark.Token]"
STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
KEYWORDS = "and", "or", "unless", "atan2", "bool", "on", "ignoring", "group_left", "group_right", "by", "without"
GRAMMAR = rf"""
!?union: meet | union OR modifiers meet -> binary
!?meet: relation | meet (AND | UNLESS) modifiers relation -> binary
!?relation: sum | relation ("==" | "!=" | ">" | ">=" | "<" | "<=" | "</" | ">/") modifiers sum -> binary
!?sum: product | sum ("+" | "-") modifiers product -> binary
!?product: factor | product ("*" | "/" | "%" | ATAN2) modifiers factor -> binary
!?factor: power | ("+" | "-") factor -> signed
!?power: postfix | postfix "^" modifiers factor -> binary
modifiers: BOOL? (matching many?)?
matching: (ON | IGNORING) labels
many: (GROUP_LEFT | GROUP_RIGHT) labels?

?postfix: atom
    | postfix "[" duration "]" -> range
    | postfix "[" duration ":" duration? "]" -> subquery
    | postfix _OFFSET offset -> shifted
    | postfix "@" moment -> pinned
!?offset: duration_atom | ("+" | "-") duration_atom -> arithmetic
!moment: ("+" | "-")? NUMBER | NAME "(" ")"
?atom: NUMBER -> number
    | STRING -> string
    | "(" union ")" -> brackets
    | (NAME | NAME? "{{" (matcher ("," matcher)* ","?)? "}}") -> selector
    | NAME (grouping arguments | arguments grouping?) -> call
!matcher: (LABEL | STRING) ("=" | "!=" | "=~" | "!~") STRING | STRING
arguments: "(" (union ("," union)*)? ")"
grouping: (BY | WITHOUT) labels
labels: "(" ((LABEL | STRING) ("," (LABEL | STRING))* ","?)? ")"

!?duration: duration_product | duration ("+" | "-") duration_product -> arithmetic
!?duration_product: duration_factor | duration_product ("*" | "/" | "%") duration_factor -> arithmetic
!?duration_factor: duration_atom
    | duration_atom "^" duration_factor -> arithmetic
    | ("+" | "-") duration_factor -> arithmetic
?duration_atom: NUMBER -> number | "(" duration ")" | LABEL "(" (duration "," duration)? ")" -> duration_call

{"".join(f"{word.upper()}.2: /{word}(?![a-z0-9_:])/i{chr(10)}" for word in KEYWORDS)}
_OFFSET.2: /offset(?![a-z0-9_:])/i
NAME: /[a-zA-Z_:][a-zA-Z0-9_:]*/
LABEL: /[a-zA-Z_][a-zA-Z0-9_]*/
NUMBER: /0[xX]\w*|([0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9_]+)?\w*/
STRING: /{STRING}/
%ignore /\s+|#[^\n]*/
"""
STRING_OR_COMMENT = re.compile(rf"""({STRING})|#[^\n]*|(["'`])""")
CACHED_CHARACTERS_MAX = 1024  # a tree takes some hundreds of bytes for each


def parse(text: str) -> tuple[Tree, list[str]]:
    """Return a tree in which each string is replaced by its place in a list, and that list, still quoted.

    A dashboard's queries differ mostly in their strings, so they share a tree.
    """
    if len(text) > PROMQL_CHARACTERS_MAX:
        raise BadInput(f"the query is longer than {PROMQL_CHARACTERS_MAX} characters")
    strings = []

    def set_aside(found: re.Match[str]) -> str:
        if found[2]:  # to search on from each later quote would take quadratic time
            raise BadInput(f"parse error: the string at character {found.start() + 1} is not closed")
        if not found[1]:
            return ""
        strings.append(found[1])
        return f'"{len(strings) - 1}"'

    shape = STRING_OR_COMMENT.sub(set_aside, text)
    try:
        return (_cached_tree if len(shape) <= CACHED_CHARACTERS_MAX else _tree)(shape), strings
    except lark.UnexpectedInput:
        raise _syntax_error(text) from None


@cache
def _parser() -> "lark.Lark":
    return lark.Lark(GRAMMAR, start="union", parser="lalr")


def _tree(shape: str) -> Tree:
    tree = _parser().parse(shape)
    level = [tree]
    for _ in range(PROMQL_NESTING_MAX):
        level = [child for parent in level for child in parent.children if isinstance(child, lark.Tree)]
        if not level:
            return tree
    raise BadInput(f"the query is nested more than {PROMQL_NESTING_MAX} deep")


_cached_tree = lru_cache(64)(_tree)


def _syntax_error(text: str) -> BadInput:
    """Parse the query as it was written, to say where it goes wrong."""
    try:
        _parser().parse(text)
    except lark.UnexpectedInput as error:
        if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
            return BadInput("parse error: unexpected end of input")
        return BadInput(f"{error.line}:{error.column}: parse error: unexpected {text[error.pos_in_stream :][:20]!r}")
    return BadInput("parse error")
