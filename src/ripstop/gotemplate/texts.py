"""Functions of Go's packages strings and regexp, which both Loki and Prometheus give their templates."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ripstop.common.deferred import re2
from ripstop.gotemplate.budget import spend
from ripstop.gotemplate.values import Function

REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})")  # to a group, in a replacement


def of_text(change: Callable[[str], str]) -> Function:
    def changed(text: str) -> str:
        return change(text)

    return changed


def title(text: str) -> str:
    spend(steps=len(text) // 16)
    return re.sub(r"\b\w", lambda letter: letter[0].upper(), text)


@lru_cache(16)
def _regex(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**20
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error:
        raise ValueError(f"{pattern[:100]!r} is not an RE2 pattern") from None


def matches(pattern: str, text: bytes) -> Iterator[Any]:
    """As in Go, an empty match does not count right after another, or inside a character."""
    last_end = -1
    for found in _regex(pattern).finditer(text):
        spend(steps=1)
        start, end = found.span()
        if end > start or (start != last_end and not b"\x80" <= text[start : start + 1] < b"\xc0"):
            yield found
        last_end = end


def replace_matches(pattern: str, text: str, replacement: str) -> str:
    """In the replacement, `$1` or `${name}` stands for a group."""
    raw = text.encode()
    groups = {str(number): number for number in range(_regex(pattern).groups + 1)}
    groups |= {name.decode(): number for name, number in _regex(pattern).groupindex.items()}
    first, *rest = REFERENCE.split(replacement)
    pieces = []
    copied = 0
    for found in matches(pattern, raw):
        added = [raw[copied : found.start()], first.encode()]
        spend(steps=len(rest) // 4, characters=len(replacement))
        for place in range(0, len(rest), 4):
            dollar, bare, braced, literal = rest[place : place + 4]
            group = found[groups[bare or braced]] if (bare or braced) in groups else None
            spend(characters=len(group or b""))
            added += b"$" if dollar else group or b"", literal.encode()
        pieces.append(b"".join(added))
        copied = found.end()
    return b"".join([*pieces, raw[copied:]]).decode(errors="replace")
