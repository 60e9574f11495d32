"""Tests the parts of series' labels, so that each distinct part is looked at once however many series share it."""

from typing import Any

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.types import U64, Flag, Input, Size, Text
from ripstop.kernels.selection.label_pool import LabelPool, take_label
from ripstop.kernels.selection.types import (
    LabelTest,
)

# A verdict on a part has a bit for each matcher whose label it has, and these.
MATCHERS_MAX = 61
MISSED_VERDICT = declare(cython.const[U64], 0x2000000000000000)  # it fails a matcher that says what is wanted
FAILED_VERDICT = declare(cython.const[U64], 0x4000000000000000)  # it fails any matcher
KNOWN_VERDICT = declare(cython.const[U64], 0x8000000000000000)


@final
@cclass
class LabelMatchers:
    """A selector's matchers, applied to one pool at a time."""

    kept: list[object]  # what the tests point into
    tests: LabelTest[61]
    count: Size
    required: U64  # the matchers that a series without their label fails
    pool: LabelPool
    verdicts: Buffer

    def __init__(self, matchers: list[tuple[bytes, bytes, bool, bool]]) -> None:
        """Each is a name, a value, whether it is negated, and whether an empty value passes it."""
        if len(matchers) > MATCHERS_MAX:
            raise ValueError("there are too many matchers")
        self.kept = list(matchers)
        self.verdicts = Buffer()
        for name, value, negated, passes_empty in matchers:
            test = address(self.tests[self.count])
            test.name = Text(cast(bytes, name), len(name))
            test.value = Text(cast(bytes, value), len(value))
            test.negated = negated
            if not passes_empty:
                self.required |= cast(U64, 1) << self.count
            self.count += 1

    @cfunc
    def turn_to(self, pool: LabelPool, patterns: dict[int, Any]) -> object:
        """`patterns` has, by the place of each matcher that is one, a flag for each part. The caller keeps them."""
        self.pool = pool
        for place, flags in patterns.items():
            found: Input = flags
            if found.shape[0] != pool.parts.count or not 0 <= place < self.count:
                raise IndexError("a pattern needs a flag for each part")
            self.tests[cast(Size, place)].found = text_of(found).start
        self.verdicts.size = 0
        self.verdicts.put_zeros(8 * pool.parts.count)
        return self.verdicts.check()

    @cfunc
    @inline
    @nogil
    def verdict(self, part: Size) -> U64:
        verdicts = cast(cython.p_ulonglong, self.verdicts.data)
        if not verdicts[part]:
            verdicts[part] = self.judge(part)
        return verdicts[part]

    @cfunc
    @inline
    @nogil
    def accepts(self, verdicts: U64) -> Flag:
        """Does a series pass, whose parts have these verdicts between them?"""
        return verdicts & (FAILED_VERDICT | self.required) == self.required

    @cfunc
    @nogil
    def judge(self, part: Size) -> U64:
        verdict: U64 = KNOWN_VERDICT
        cursor = self.pool.labels(part)
        while take_label(address(cursor)):
            for place in range(self.count):
                test = address(self.tests[place])
                if not same_text(test.name, cursor.name):
                    continue
                verdict |= cast(U64, 1) << place
                is_match: Flag = same_text(test.value, cursor.value) if test.found == cython.NULL else test.found[part]
                if is_match and test.negated:
                    verdict |= FAILED_VERDICT
                elif not is_match and not test.negated:
                    verdict |= FAILED_VERDICT | MISSED_VERDICT
        return verdict
