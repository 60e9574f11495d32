"""The groups of an aggregate, as columns."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ripstop.errors import BadInput
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.otlp.arrays import Mask, Numbers

Value = str | int | float | bytes | None  # of a field; bytes are JSON
VALUE_BYTES = 150  # as an object in a list and a dictionary, beside its text


class TooManyGroups(BadInput):
    @classmethod
    def past(cls, groups_max: int) -> "TooManyGroups":
        return cls(
            f"the answer has more than {groups_max} groups or {PAGE_BYTES_MAX} bytes; "
            "narrow the filter, lengthen the step, or group by less"
        )


class Axis(NamedTuple):
    """A column of values with a dictionary: each row's or group's place in a list, and the list."""

    codes: Numbers
    values: Sequence[Value]

    def values_size(self) -> int:
        """Return the bytes that its values take as Python objects."""
        if isinstance(self.values, range):
            return 0
        return sum(VALUE_BYTES + len(value) if isinstance(value, str | bytes) else VALUE_BYTES for value in self.values)


class Figure(NamedTuple):
    """One number for each group, and which groups have one."""

    numbers: Numbers
    present: Mask


class Groups(NamedTuple):
    """Each column has one item for each group. They are in no particular order."""

    steps: Axis | None  # its values are the steps' numbers
    fields: dict[str, Axis]
    counts: Numbers
    figures: dict[str, Figure]  # `value`, and for some measures `resets`, `partial`, `error` or `over`


def text_of(value: Value) -> str:
    """Return a string as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return (value if isinstance(value, bytes) else msgspec.json.encode(value)).decode()
