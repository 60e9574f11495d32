"""Predicates that search inside a text: for another, or by a pattern."""

import operator
from functools import reduce

import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.common.deferred import pc
from ripstop.errors import BadInput
from ripstop.otlp.arrays import ColumnArray, Mask, Numbers, mask_of, take_texts
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED
from ripstop.query.fields.lookup import Field, built_in
from ripstop.query.fields.values import TypedValues, column_values, presence
from ripstop.query.filter.literals import required_texts
from ripstop.query.filter.predicate import PATTERN_COST, TEXT_COST, Predicate
from ripstop.query.filter.values import ValueTest
from ripstop.query.sources.probe import narrow_to_any, text_probe
from ripstop.query.sources.segment_tables import SegmentTables
from ripstop.query.sources.source import TableSource, Visit
from ripstop.segment.reader import EVERY_GROUP
from ripstop.segment.words import words_in

WORDS_SOUGHT_MAX = 3
NEEDLES_MAX = 16  # searching for more takes longer than the pattern does
EMPTY_TEXT = pa.array([""])


class TextTest(ValueTest):
    """A search in a field. With no field it is in the searched column, whose pages have filters."""

    cost = TEXT_COST

    def __init__(self, signal: Signal, field: Field | None, required: list[list[str]]) -> None:
        """A match contains every text of at least one list in `required`."""
        super().__init__(signal, field or SEARCHED[signal])
        self.required = required
        self._has_field = field is not None
        self._required = [[text.encode() for text in texts] for texts in required]
        self._probes = [text_probe(texts) for texts in self._required]
        self._words = [_words_to_seek(texts) for texts in required]

    def narrow(self, tables: SegmentTables, places: Numbers) -> Numbers:
        if self._has_field:
            return super().narrow(tables, places)
        return narrow_to_any([probe.narrow(tables, places) for probe in self._probes], places)

    def possible(self, table: TableSource) -> int:
        if self._has_field:
            return super().possible(table)
        pages = self._pages_of(table)
        by_words = self._possible_by_words(table) if pages else 0
        return by_words & table.may_have_pages(pages) if by_words else 0

    def _possible_by_words(self, table: TableSource) -> int:
        """A short word has few grams, and pages of one service tend to have the same ones, so filters may all err."""
        counts = table.word_counts() if all(self._words) and len(self._words) <= NEEDLES_MAX else None
        if counts is None:
            return EVERY_GROUP
        for words in self._words:
            if reduce(operator.and_, (_containing(counts.words, word, fold=True) for word in words)).any():
                return EVERY_GROUP
        return counts.left_out

    def matches(self, visit: Visit) -> Mask:
        if self._has_field:
            return super().matches(visit)
        return self._rows_passing(column_values(visit.searched(self._pages_of(visit.table))), visit.rows)

    def _pages_of(self, table: TableSource) -> int:
        """Return a bit for each page that may hold a match."""
        return reduce(operator.or_, [probe.bits(table) for probe in self._probes])


class Contains(TextTest):
    def __init__(self, signal: Signal, field: Field | None, text: str, fold: bool) -> None:
        super().__init__(signal, field, [[text]])
        self._needle = (text.lower() if fold else text).encode()
        self._fold = fold

    def matches(self, visit: Visit) -> Mask:
        found = None if self._has_field else visit.search_pages(self._pages_of(visit.table), self._needle, self._fold)
        return super().matches(visit) if found is None else found

    def test(self, typed: TypedValues) -> Mask:
        return _containing(typed.texts(), self._needle, self._fold)


class Pattern(TextTest):
    """A match of an RE2 pattern, which is tried only on texts that hold what a match must."""

    cost = PATTERN_COST

    def __init__(self, signal: Signal, field: Field | None, pattern: str, fold: bool) -> None:
        matches_empty(pattern)  # which refuses one that is not valid
        self._options = pc.MatchSubstringOptions(pattern, ignore_case=fold)
        self._fold = fold or pattern.startswith("(?i)")
        super().__init__(signal, field, required_texts(pattern.removeprefix("(?i)"), self._fold))
        needles = {max(texts, key=len) for texts in self._required} if all(self._required) else set()
        if len(needles) > NEEDLES_MAX:
            needles = set()
        self._needles = [needle.lower() if self._fold else needle for needle in needles]

    def matches(self, visit: Visit) -> Mask:
        """Pages are searched for the needle where they lie, so only the texts that have it are copied."""
        if self._has_field or len(self._needles) != 1:
            return super().matches(visit)
        pages = self._pages_of(visit.table)
        found = visit.search_pages(pages, self._needles[0], self._fold)
        if found is None:
            return super().matches(visit)
        likely = np.flatnonzero(found)
        if len(likely) and (texts := visit.searched(pages, likely)):
            found[likely] = self._test_rows(texts, likely)
        return found

    def test(self, typed: TypedValues) -> Mask:
        texts = typed.texts()
        if not self._needles:
            return mask_of(pc.match_substring_regex(texts.array, options=self._options))
        found: Mask = reduce(operator.or_, (_containing(texts, needle, self._fold) for needle in self._needles))
        likely = np.flatnonzero(found)
        if len(likely):
            found[likely] = self._test_rows(texts, likely)
        return found

    def _test_rows(self, texts: ColumnArray, rows: Numbers) -> Mask:
        return mask_of(pc.match_substring_regex(take_texts(texts.array, rows), options=self._options))


class JsonBody(Predicate):
    """Holds for a line whose body is not a string."""

    def matches(self, visit: Visit) -> Mask:
        return presence(built_in(visit, "body_is_json"), visit.rows)


def matches_empty(pattern: str) -> bool:
    """Say whether an RE2 pattern matches the empty text. Raise BadInput unless it is valid."""
    try:
        return bool(mask_of(pc.match_substring_regex(EMPTY_TEXT, pattern))[0])
    except pa.ArrowInvalid as error:
        _, _, reason = str(error).partition(": ")
        raise BadInput(f"{pattern!r} is not an RE2 pattern: {reason}") from None


def _words_to_seek(texts: list[str]) -> list[bytes]:
    """Return the longest words in these texts, in lower case, or none if their ids already tell pages apart."""
    if any(kernels.needle_id_hashes(text.encode()) for text in texts):
        return []
    words = [word.lower().encode() for text in texts for word in words_in(text)]
    return sorted(words, key=len)[-WORDS_SOUGHT_MAX:]


def _containing(texts: ColumnArray, needle: bytes, fold: bool) -> Mask:
    found = np.zeros(len(texts.array), np.uint8)
    kernels.mark_containing(texts.view, needle, fold, found)
    return found.view(np.bool_)
