"""Reads LogQL into a parse tree, and names what it does not take."""

import re
from functools import cache

import lark

from ripstop.errors import BadInput
from ripstop.limits import FILTER_CHARACTERS_MAX, FILTER_NESTING_MAX

Tree = lark.Tree[lark.Token]
STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
GRAMMAR = rf"""
?query: logs | union

logs: selector _stage* | "(" logs ")"
selector: "{{" (matcher ("," matcher)*)? "}}"
!matcher: NAME ("=" | "!=" | "=~" | "!~") STRING
_stage: line_filter | "|" (parser | drop | any_label)
!line_filter: ("|=" | "!=" | "|~" | "!~") STRING ("or" STRING)*
!parser: "json" | "logfmt"
drop: "drop" (NAME | matcher) ("," (NAME | matcher))*
?any_label: every_label ("or" every_label)*
?every_label: label ("and" label)* | label ("and" label)* ","? any_label
?label: matcher | comparison | "(" any_label ")"
!comparison: NAME ("=" | "==" | "!=" | ">" | ">=" | "<" | "<=") ("-" | "+")? QUANTITY

!?union: meet | union "or" meet -> binary
!?meet: relation | meet ("and" | "unless") relation -> binary
!?relation: sum | relation ("==" | "!=" | ">" | ">=" | "<" | "<=") "bool"? sum -> binary
!?sum: product | sum ("+" | "-") product -> binary
!?product: power | product ("*" | "/" | "%") power -> binary
!?power: atom | atom "^" power -> binary
?atom: number | "vector" "(" number ")" -> vector | over_time | aggregation | "(" union ")"
!number: ("-" | "+")? QUANTITY
over_time: RANGE_FUNCTION "(" range ")"
range: logs "[" QUANTITY "]" ("offset" number)? _stage* | "(" range ")"
aggregation: AGGREGATOR grouping _arguments | AGGREGATOR _arguments grouping?
_arguments: "(" (number ",")? union ")"
grouping: GROUPING "(" (NAME ("," NAME)*)? ")"

RANGE_FUNCTION: /(count_over_time|bytes_over_time|rate|bytes_rate)\b/i
AGGREGATOR: /(sum|avg|min|max|count|topk|bottomk)\b/i
GROUPING: /(by|without)\b/i
NAME: /[a-zA-Z_][a-zA-Z0-9_]*/
QUANTITY: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+|[a-zA-Zµ][\w.]*)?/
STRING: /{STRING}/
%ignore /\s+|#[^\n]*/
"""
# The rest of LogQL.
UNSUPPORTED = re.compile(
    r"\|\s*(line_format|label_format|pattern|regexp|unpack|unwrap|decolorize|keep|(?:json|logfmt)(?=\s+[\w-]))\b"
    r"|([|!]>)"
    r"|\b((?!count_|bytes_)\w+_over_time|rate_counter|stddev|stdvar|sort|sort_desc|approx_topk|label_replace|ip|on"
    r"|ignoring|group_left|group_right|variants)\s*(?:by|without)?\s*\("
)


@cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, start="query", parser="lalr")


def parse(text: str) -> Tree:
    if len(text) > FILTER_CHARACTERS_MAX:
        raise BadInput(f"the query is longer than {FILTER_CHARACTERS_MAX} characters")
    try:
        tree = _parser().parse(text)
    except lark.UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    level = [tree]
    for _ in range(FILTER_NESTING_MAX):
        level = [child for parent in level for child in subtrees(parent)]
        if not level:
            return tree
    raise BadInput(f"the query is nested more than {FILTER_NESTING_MAX} deep")


def _syntax_error(text: str, error: lark.UnexpectedInput) -> BadInput:
    if found := UNSUPPORTED.search(re.sub(f"{STRING}|#.*", '""', text)):
        name = found[found.lastindex or 0]
        return unsupported(f"`{name}` with arguments" if name in ("json", "logfmt") else f"`{name}`")
    if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
        return BadInput("parse error: the query ends too soon")
    near = text[error.pos_in_stream :][:20]
    return BadInput(f"parse error at line {error.line}, col {error.column}: unexpected {near!r}")


def subtrees(tree: Tree) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, lark.Tree)]


def tokens(tree: Tree) -> list[str]:
    return [str(child) for child in tree.children if isinstance(child, lark.Token)]


def unsupported(what: str) -> BadInput:
    return BadInput(f"Ripstop does not support LogQL's {what}")
