"""A predicate says two things: which sources may hold a match, and which rows of a source do."""

import operator
import re
import time
from abc import ABC, abstractmethod
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop import kernels
from ripstop.errors import BadInput
from ripstop.otlp.arrays import INT, TEXT, Cells, Mask, Numbers, from_numpy, mask_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED
from ripstop.query import fields
from ripstop.query.fields import (
    BUILT_IN,
    DOUBLES,
    INTEGERS,
    NUMBER,
    STRINGS,
    Field,
    Layer,
    layers_of,
    numbers_in,
    numbers_of,
)
from ripstop.query.literals import required_texts
from ripstop.query.ranges import ranges_of
from ripstop.query.shelves import SegmentShelf
from ripstop.query.sources import PartialScan, Scan, Shelf
from ripstop.segment import filters
from ripstop.segment.reader import EVERY_GROUP

ORDERINGS = {
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}
GRAMS_PROBED_MAX, DERIVING_COST = 24, 30
NEEDLES_MAX = 16  # searching for more takes longer than the pattern does
TRIAL = pa.array([""])


class Predicate(ABC):
    cost = 1  # a first guess
    seconds, rejected = 0.0, 1000  # as measured so far in this query

    def possible(self, shelf: Shelf) -> int:
        """Return a bit for each source, clear only if none of its rows can match."""
        return EVERY_GROUP

    @abstractmethod
    def matches(self, scan: Scan) -> Mask: ...


def matches_among(predicate: Predicate, scan: Scan, rows: Numbers) -> Mask:
    """Picking rows out costs about as much as a cheap test of them all, so only a search of text is spared the rest."""
    if predicate.cost >= TextTest.cost and 4 * len(rows) < scan.rows:
        return predicate.matches(PartialScan(scan, rows))
    return predicate.matches(scan).take(rows)


class Negation(Predicate):
    def __init__(self, part: Predicate) -> None:
        self._part, self.cost = part, part.cost

    def matches(self, scan: Scan) -> Mask:
        return ~self._part.matches(scan)


class Combination(Predicate):
    def __init__(self, parts: list[Predicate]) -> None:
        self._parts, self.cost = sorted(parts, key=lambda part: part.cost), sum(part.cost for part in parts)
        for part in parts:
            part.seconds = part.cost * 1e-5


class Conjunction(Combination):
    def possible(self, shelf: Shelf) -> int:
        return reduce(lambda bits, part: bits and bits & part.possible(shelf), self._parts, EVERY_GROUP)

    def _in_order(self) -> list[Predicate]:
        """The part that has rejected most rows for its time goes first. One not yet tried is judged by its `cost`."""
        return sorted(self._parts, key=lambda part: part.seconds / part.rejected)

    def matches(self, scan: Scan) -> Mask:
        found, rows = np.ones(scan.rows, np.bool_), scan.rows
        for part in self._in_order():
            began, before = time.perf_counter(), rows
            if rows == scan.rows:
                found &= part.matches(scan)
            else:
                places = found.nonzero()[0]
                found[places] = matches_among(part, scan, places)
            rows = int(np.count_nonzero(found))
            part.seconds, part.rejected = part.seconds + time.perf_counter() - began, part.rejected + before - rows
            if not rows:
                break
        return found


class Disjunction(Combination):
    def possible(self, shelf: Shelf) -> int:
        return reduce(operator.or_, (part.possible(shelf) for part in self._parts), 0)

    def matches(self, scan: Scan) -> Mask:
        found = np.zeros(scan.rows, np.bool_)
        for part in self._parts:
            found |= part.matches(scan)
        return found


class Exists(Predicate):
    def __init__(self, signal: Signal, field: Field) -> None:
        self._field, places = field, fields.places_of(signal, field) if isinstance(field, str) else field.places
        self.filed = places is not None and all(at != BUILT_IN or key in filters.FILTERED_FIELDS for at, key in places)
        self._hashes = list({filters.key_hash(key, place == BUILT_IN) for place, key in places or ()})
        if fields.is_costly(field):
            self.cost = DERIVING_COST

    def possible(self, shelf: Shelf) -> int:
        return shelf.may_hold(self._hashes) if self.filed else EVERY_GROUP

    def matches(self, scan: Scan) -> Mask:
        return fields.presence(layers_of(scan, self._field), scan.rows)


class ValueTest(Exists):
    """A row without the field fails it."""

    def matches(self, scan: Scan) -> Mask:
        return self._matches(layers_of(scan, self._field), scan.rows)

    def _matches(self, layers: list[Layer], rows: int) -> Mask:
        masks = [layer.rows_where(holds) for layer in layers if (holds := self.test(layer)) is not None]
        return reduce(operator.or_, masks) if masks else np.zeros(rows, np.bool_)

    @abstractmethod
    def test(self, layer: Layer) -> Mask | None:
        """Return a flag for each of the layer's values, or None if no value of its kind can pass."""


class Equals(ValueTest):
    def __init__(self, signal: Signal, field: Field, text: str) -> None:
        super().__init__(signal, field)
        self._text, self._bytes, self._number = text, text.encode(), _number_in(text)
        if text not in fields.NON_FINITE:
            self._hashes = [hashed for key in self._hashes for hashed in filters.equal_hashes(key, text, self._number)]

    def possible(self, shelf: Shelf) -> int:
        return super().possible(shelf) & (shelf.may_come_from(self._text) if self._field == "node" else EVERY_GROUP)

    def test(self, layer: Layer) -> Mask | None:
        if layer.kind in (INTEGERS, DOUBLES):
            return None if self._number is None else layer.values.numbers == self._number
        found = np.zeros(len(layer.values.array), np.uint8)
        kernels.mark_equal(layer.values.view, self._bytes, found)
        return found.view(np.bool_)


class Ordered(ValueTest):
    """Against a number, texts that spell numbers count as those. Against any other text, texts compare by bytes."""

    def __init__(self, signal: Signal, field: Field, relation: str, text: str) -> None:
        super().__init__(signal, field)
        self._text, self._number, (self._compare, self._function) = text, _number_in(text), ORDERINGS[relation]

    def possible(self, shelf: Shelf) -> int:
        possible = super().possible(shelf)
        if possible and self._number is not None and isinstance(shelf, SegmentShelf) and isinstance(self._field, str):
            ranges = ranges_of(shelf, self._field, lambda scan: numbers_of(scan, self._field, np.arange(scan.rows)))
            if ranges.ends is not None:
                reach = self._compare(ranges.ends, float(self._number)).any(axis=1)
                possible &= int.from_bytes(np.packbits(reach, bitorder="little"), "little")
        return possible

    def matches(self, scan: Scan) -> Mask:
        began, found = time.perf_counter(), super().matches(scan)
        if self._number is not None and isinstance(scan.shelf, SegmentShelf) and isinstance(self._field, str):
            ranges_of(scan.shelf, self._field).note_visit(scan, time.perf_counter() - began, not found.any())
        return found

    def test(self, layer: Layer) -> Mask | None:
        if self._number is not None:
            numbers = numbers_in(layer)
            return None if numbers is None else self._compare(numbers, self._number)
        return (
            mask_of(pc.call_function(self._function, [layer.values.array, self._text]))
            if layer.kind == STRINGS
            else None
        )


class TextTest(ValueTest):
    """With no field it looks at the searched column alone, for which there are filters."""

    cost = 10

    def __init__(self, signal: Signal, field: Field | None, required: list[list[str]]) -> None:
        """A match contains every text of at least one list in `required`."""
        super().__init__(signal, field or SEARCHED[signal])
        self._bare, self._required = field is None, [[text.encode() for text in texts] for texts in required]
        grams = [[gram for text in texts for gram in kernels.needle_hashes(text)] for texts in self._required]
        self._grams = [found[:: 1 + len(found) // GRAMS_PROBED_MAX] for found in grams]
        self._pages: dict[str, int] = {}  # by shelf, those that may hold a match

    def possible(self, shelf: Shelf) -> int:
        return shelf.may_have(self._pages_of(shelf)) if self._bare else super().possible(shelf)

    def matches(self, scan: Scan) -> Mask:
        if not self._bare:
            return super().matches(scan)
        return self._matches(fields.column_layers(scan.searched(self._pages_of(scan.shelf))), scan.rows)

    def _pages_of(self, shelf: Shelf) -> int:
        if shelf.name not in self._pages:
            self._pages[shelf.name] = reduce(operator.or_, map(shelf.pages_containing, self._grams))
        return self._pages[shelf.name]


class Contains(TextTest):
    def __init__(self, signal: Signal, field: Field | None, text: str, fold: bool) -> None:
        super().__init__(signal, field, [[text]])
        self._needle, self._fold = (text.lower() if fold else text).encode(), fold

    def test(self, layer: Layer) -> Mask:
        return _containing(_texts_in(layer), self._needle, self._fold)


class Pattern(TextTest):
    cost = 20

    def __init__(self, signal: Signal, field: Field | None, pattern: str, fold: bool) -> None:
        self._options = pc.MatchSubstringOptions(pattern, ignore_case=fold)
        matches_empty(pattern)
        if pattern.startswith("(?i)"):
            pattern, fold = pattern[4:], True
        self._fold = fold
        super().__init__(signal, field, required_texts(pattern, fold))
        needles = {max(texts, key=len) for texts in self._required} if all(self._required) else set()
        self._needles = [needle.lower() if fold else needle for needle in needles] * (len(needles) <= NEEDLES_MAX)

    def test(self, layer: Layer) -> Mask:
        texts = _texts_in(layer)
        if not self._needles:
            return mask_of(pc.match_substring_regex(texts.array, options=self._options))
        found: Mask = reduce(operator.or_, (_containing(texts, needle, self._fold) for needle in self._needles))
        if len(likely := np.flatnonzero(found)):
            found[likely] = mask_of(
                pc.match_substring_regex(texts.array.take(from_numpy(likely, INT)), options=self._options)
            )
        return found


class JsonBody(Predicate):
    def matches(self, scan: Scan) -> Mask:
        return fields.presence(fields.built_in(scan, "body_is_json"), scan.rows)


def matches_empty(pattern: str) -> bool:
    """Raise BadInput unless it is valid."""
    try:
        return bool(mask_of(pc.match_substring_regex(TRIAL, pattern))[0])
    except pa.ArrowInvalid as error:
        raise BadInput(f"{pattern!r} is not an RE2 pattern: {str(error).partition(': ')[2]}") from None


def _number_in(text: str) -> int | float | None:
    """A whole number stays an integer, so that it is compared to its last digit."""
    if not re.fullmatch(NUMBER, text):
        return None
    number = Decimal(text)
    return int(number) if number == number.to_integral_value() else float(number)


def _texts_in(layer: Layer) -> Cells:
    return Cells(layer.values.array.cast(TEXT)) if layer.kind in (INTEGERS, DOUBLES) else layer.values


def _containing(texts: Cells, needle: bytes, fold: bool) -> Mask:
    found = np.zeros(len(texts.array), np.uint8)
    kernels.mark_containing(texts.view, needle, fold, found)
    return found.view(np.bool_)
