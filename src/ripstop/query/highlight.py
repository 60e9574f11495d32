"""Finds where in its rows' texts a filter matched, with the same RE2 that searched them."""

from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED
from ripstop.query.compiler import as_pattern
from ripstop.query.syntax import CONTAINS, Filter, Not, Term

EDGE = "\ufdd0"  # Unicode sets it aside for a program's own use
PAGE_CHARACTERS_MAX, MATCHES_MAX = 2**20, 32


def highlights(rows: list[Raw], signal: Signal, filter: Filter) -> list[list[str]]:
    """Cut the start of each row's text into pieces, every second of which is a match. Without one there are none."""
    searched = SEARCHED[signal]
    if not (rows and (pattern := "|".join(_patterns(filter, searched)))):
        return [[] for _ in rows]
    values = (msgspec.json.decode(row, type=dict[str, Raw])[searched] for row in rows)
    texts = [_text_of(value)[: PAGE_CHARACTERS_MAX // len(rows)].replace(EDGE, "\ufffd") for value in values]
    try:
        marked = pc.replace_substring_regex(pa.array(texts), pattern, rf"{EDGE}\0{EDGE}").to_pylist()
    except pa.ArrowInvalid:  # patterns that are sound apart may be too large together
        return [[] for _ in rows]
    cuts = (text.replace(2 * EDGE, "").split(EDGE, 2 * MATCHES_MAX) for text in marked)
    return [[*pieces[:-1], pieces[-1].replace(EDGE, "")] if len(pieces) > 1 else [] for pieces in cuts]


def _text_of(value: Raw) -> str:
    return text if isinstance(text := msgspec.json.decode(value), str) else bytes(value).decode()


def _patterns(filter: Filter, searched: str) -> Iterator[str]:
    if not isinstance(filter, Term):
        for part in () if isinstance(filter, Not) else filter.parts:
            yield from _patterns(part, searched)
    elif filter.field in (None, searched) and filter.operator in (CONTAINS, "~"):
        pattern = filter.value if filter.operator == "~" else as_pattern(filter.value)
        yield f"(?{'i' * filter.ignore_case}:{pattern})"
