"""Writes the groups of an aggregate as the JSON rows of an answer."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec import Raw

from ripstop.common.units import format_time
from ripstop.limits import GROUPS_MAX, PAGE_BYTES_MAX
from ripstop.otlp.arrays import Numbers
from ripstop.protocol.answer import json_number
from ripstop.query.caller import CALLER, SPARE_BYTES
from ripstop.query.output.groups import Axis, Figure, Groups, TooManyGroups, Value

ROW_BYTES = 200  # beside its fields, as text and on the way there
_encode = msgspec.json.Encoder().encode


def json_value(value: Value) -> bytes:
    return value if isinstance(value, bytes) else _encode(value)


def largest_first(groups: Groups) -> Numbers:
    """Return the groups' places in order of time, within a step the largest first, and then by their values."""
    keys = [_ranks(axis) for axis in reversed(groups.fields.values())]
    keys.append(-groups.counts)
    if groups.steps:
        keys.append(np.array(groups.steps.values, np.int64).take(groups.steps.codes))
    return np.lexsort(keys)


def json_groups(groups: Groups, step: int) -> list[Raw]:
    """Return rows for an Answer, all in one item."""
    if not len(groups.counts):
        return []
    order = largest_first(groups)
    columns: list[Iterable[bytes | int]] = []
    template = b"{"
    if groups.steps:
        times = [format_time(number * step).encode() for number in np.array(groups.steps.values).tolist()]
        columns.append(map(times.__getitem__, groups.steps.codes.take(order).tolist()))
        template += b'"time":"%b",'
    names = [_encode(name).replace(b"%", b"%%") + b":%b" for name in groups.fields]
    template += b'"group":{' + b",".join(names) + b'},"count":%d'
    texts = [list(map(json_value, axis.values)) for axis in groups.fields.values()]
    _reserve(groups, names, texts)
    for axis, own in zip(groups.fields.values(), texts, strict=True):
        columns.append(map(own.__getitem__, axis.codes.take(order).tolist()))
    columns.append(groups.counts.take(order).tolist())
    for name, figure in groups.figures.items():
        columns.append(_members(name, figure, order))
        template += b"%b"
    template += b"}"
    return [Raw(b",".join([template % row for row in zip(*columns, strict=True)]))]


def _ranks(axis: Axis) -> Numbers:
    """Values of different types have no order of their own, so they are ranked as Python writes them."""
    written = list(map(repr, axis.values))
    return np.argsort(sorted(range(len(written)), key=written.__getitem__)).take(axis.codes)


def _reserve(groups: Groups, names: list[bytes], texts: Sequence[list[bytes]]) -> None:
    """Every row repeats its fields' names and values, so the answer may be far larger than the groups."""
    count = len(groups.counts)
    names_size = count * sum(map(len, names))
    values_size = count * sum(max(map(len, own)) for own in texts)
    if values_size > SPARE_BYTES:  # then it is worth knowing exactly
        sizes = (np.array(list(map(len, own))) for own in texts)
        values_size = sum(
            int(own.take(axis.codes).sum()) for own, axis in zip(sizes, groups.fields.values(), strict=True)
        )
    if max(names_size, values_size) > 2 * PAGE_BYTES_MAX:
        raise TooManyGroups.past(GROUPS_MAX)
    CALLER.get().reserve(2 * (names_size + values_size + ROW_BYTES * count))


def _members(name: str, figure: Figure, order: Numbers) -> list[bytes]:
    """A group without a `value` has null, and one without any other figure has no such member."""
    prefix = b',"%b":' % name.encode()
    missing = prefix + b"null" if name == "value" else b""
    numbers = figure.numbers.take(order).tolist()
    present = figure.present.take(order).tolist()
    if figure.numbers.dtype == np.bool_:
        return [prefix + b"true" if has else missing for has in present]
    return [prefix + _encode(json_number(n)) if has else missing for n, has in zip(numbers, present, strict=True)]
