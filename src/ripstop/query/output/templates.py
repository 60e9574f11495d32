"""Templates by which the kernels write rows as text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from ripstop import kernels

MARK = "the mark"  # in place of a column: the flag that `Rows.mark` sets
NO_COLUMN = -1


class Slot(NamedTuple):
    """A cell in one of the kernels' forms, after a prefix. Where it is null, `otherwise` stands for both."""

    prefix: bytes
    column: str
    form: str
    otherwise: bytes = b""
    second: str = ""  # another column, which a few forms read


def literal(text: bytes) -> Slot:
    """Return a slot that is the same text in every row."""
    return Slot(b"", "", "json", text)


def member(name: str, form: str, column: str = "", *, otherwise: str = "", second: str = "") -> Slot:
    """Return a slot for a member of a JSON object. Without `otherwise`, a null cell leaves the member out."""
    prefix = b",%b:" % msgspec.json.encode(name)
    return Slot(prefix, column or name, form, prefix + otherwise.encode() if otherwise else b"", second)


def template_of(slots: Iterable[Slot], columns: Sequence[str]) -> kernels.RowTemplate:
    """Compile slots for rows that have these columns. Any other column is null."""
    places = {name: place for place, name in enumerate(columns)} | {MARK: kernels.MARK_COLUMN}
    return kernels.RowTemplate(
        [
            (it.prefix, it.form, places.get(it.column, NO_COLUMN), places.get(it.second, NO_COLUMN), it.otherwise)
            for it in slots
        ]
    )
