"""Reads LogQL into a parse tree."""

from functools import cache
from typing import TypeAlias

from ripstop.common.deferred import lark
from ripstop.errors import BadInput
from ripstop.limits import FILTER_NESTING_MAX, LOGQL_CHARACTERS_MAX, LOGQL_PARTS_MAX

Tree: TypeAlias = "lark.Tree[lark.Token]"
# Most keywords may also name a label, which is told by what follows.
CALLED = r"(?=\s*\()"
NOT_COMPARED = r"\b(?!\s*[=!<>])"
GRAMMAR = rf"""
?query: logs | union

logs: selector _stage* | "(" logs ")"
selector: "{{" (matcher ("," matcher)*)? "}}"
!matcher: NAME ("=" | "!=" | "=~" | "!~") STRING
_stage: line_filter | "|" (parser | formatter | unwrap | any_label)

line_filter: _line_operator _sought ("or"i _sought)*
!_line_operator: "|=" | "!=" | "|~" | "!~" | "|>" | "!>"
_sought: text | address
text: STRING
address: _IP "(" STRING ")"

parser: "json"i _extractions? -> json
    | "logfmt"i FLAG* _extractions? -> logfmt
    | "unpack"i -> unpack
    | _PATTERN STRING -> pattern
    | _REGEXP STRING -> regexp
_extractions: extraction ("," extraction)*
extraction: NAME ("=" STRING)?

formatter: "line_format"i STRING -> line_format
    | "label_format"i change ("," change)* -> label_format
    | "decolorize"i -> decolorize
    | _DROP _chosen -> drop
    | _KEEP _chosen -> keep
change: NAME "=" STRING | NAME "=" NAME -> renaming
_chosen: (NAME | matcher) ("," (NAME | matcher))*
unwrap: "unwrap"i (NAME | NAME "(" NAME ")")

?any_label: every_label ("or"i every_label)*
?every_label: label (("and"i | ",")? label)*
?label: matcher | comparison | address_test | "(" any_label ")"
!comparison: NAME ("=" | "==" | "!=" | ">" | ">=" | "<" | "<=") ("-" | "+")? QUANTITY
!address_test: NAME ("=" | "!=") address

!?union: meet | union "or"i matching? meet -> binary
!?meet: relation | meet ("and"i | "unless"i) matching? relation -> binary
!?relation: sum | relation ("==" | "!=" | ">" | ">=" | "<" | "<=") "bool"i? matching? sum -> binary
!?sum: product | sum ("+" | "-") matching? product -> binary
!?product: power | product ("*" | "/" | "%") matching? power -> binary
!?power: atom | atom "^" matching? power -> binary
matching: MATCHING _names grouped?
grouped: GROUP_SIDE _names?
?atom: number | over_time | aggregation | "(" union ")"
    | "vector"i "(" number ")" -> vector
    | "label_replace"i "(" union "," STRING "," STRING "," STRING "," STRING ")" -> label_replace
!number: ("-" | "+")? QUANTITY
over_time: RANGE_FUNCTION "(" (QUANTITY ",")? range ")" grouping?
range: logs "[" QUANTITY "]" offset? _stage* | "(" range ")"
offset: "offset"i number
aggregation: AGGREGATOR grouping _arguments | AGGREGATOR _arguments grouping?
_arguments: "(" (number ",")? union ")"
grouping: GROUPING _names
_names: "(" (NAME ("," NAME)*)? ")"

RANGE_FUNCTION: /(\w+_over_time|rate|rate_counter|bytes_rate)\b/i
AGGREGATOR: /(sum|avg|min|max|count|stddev|stdvar|topk|bottomk|approx_topk|sort|sort_desc)\b/i
GROUPING: /(by|without)\b/i
MATCHING: /(on|ignoring)\b/i
GROUP_SIDE: /group_(left|right)\b/i
FLAG: /--(strict|keep-empty)\b/i
_IP.2: /ip{CALLED}/i
_PATTERN.2: /pattern{NOT_COMPARED}/i
_REGEXP.2: /regexp{NOT_COMPARED}/i
_DROP.2: /drop{NOT_COMPARED}/i
_KEEP.2: /keep{NOT_COMPARED}/i
NAME: /[a-zA-Z_][a-zA-Z0-9_]*/
QUANTITY: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+|[a-zA-Zµ]([pP][-+]|[\w.])*)?/
STRING: /"(?:[^"\\\n]|\\.)*+"|`[^`]*+`/
%ignore /\s+|#[^\n]*/
"""


@cache
def _parser() -> "lark.Lark":
    return lark.Lark(GRAMMAR, start="query", parser="lalr")


def parse(text: str) -> Tree:
    if len(text) > LOGQL_CHARACTERS_MAX:
        raise BadInput(f"the query is longer than {LOGQL_CHARACTERS_MAX} characters")
    try:
        tree = _parser().parse(text)
    except lark.UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    level = [tree]
    parts = 0
    for _ in range(FILTER_NESTING_MAX):
        parts += sum(len(parent.children) for parent in level)
        if parts > LOGQL_PARTS_MAX:
            raise BadInput(f"the query has more than {LOGQL_PARTS_MAX} parts")
        level = [child for parent in level for child in subtrees(parent)]
        if not level:
            return tree
    raise BadInput(f"the query is nested more than {FILTER_NESTING_MAX} deep")


def _syntax_error(text: str, error: "lark.UnexpectedInput") -> BadInput:
    if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
        return BadInput("parse error: the query ends too soon")
    near = text[error.pos_in_stream :][:20]
    return BadInput(f"parse error at line {error.line}, col {error.column}: unexpected {near!r}")


def subtrees(tree: Tree) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, lark.Tree)]


def tokens(tree: Tree) -> list[str]:
    return [str(child) for child in tree.children if isinstance(child, lark.Token)]
