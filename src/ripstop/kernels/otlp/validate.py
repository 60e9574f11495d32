"""Checks a request against the schema and the limits, and says whether it is regular.

Regular is what encoders write: each field known and given once, repeats side by side, a key before its value, distinct
keys, valid UTF-8 and shortest varints. Every later kernel reads only regular requests; `regularise` makes them.
"""

import cython
from cython import address, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.string import memset

from ripstop import errors, limits
from ripstop.kernels.base.buffer import text_of_held
from ripstop.kernels.base.hashing import Interner, hash_text, same_text
from ripstop.kernels.base.protobuf import BROKEN, SIZED, advance, enter, field_text, payload, read_value, whole_field
from ripstop.kernels.base.types import U32, U64, Bytes, Code, CursorRef, Flag, KeyValue, RuleRef, Size, Text
from ripstop.kernels.base.utf8 import is_utf8
from ripstop.kernels.otlp.schema import (
    ANY_VALUE,
    ARRAY_VALUE,
    ENVELOPE,
    KEY_FIELD,
    KEY_VALUE,
    KEY_VALUE_LIST,
    MESSAGE,
    PACKED,
    PLAIN,
    RECORD,
    STRING,
    VALUE_FIELD,
    rule_at,
    wire_of,
)

NESTING_MAX = declare(Size, limits.NESTING_MAX)
RECORD_BYTES_MAX = declare(Size, limits.RECORD_BYTES_MAX)
REQUEST_RECORDS_MAX = declare(Size, limits.REQUEST_RECORDS_MAX)
MALFORMED = declare(Code, 1)
TOO_DEEP = declare(Code, 2)
TOO_MANY = declare(Code, 3)
LARGE_RECORD = declare(Code, 4)
LARGE_CONTEXT = declare(Code, 5)


@cfunc
@inline
@nogil
def is_plain_value(text: Text) -> Flag:
    """Is this AnyValue one regular string or number? Nearly all are, and they need no more checking."""
    cursor = enter(text)
    field = address(cursor)
    if not advance(field) or cursor.at < cursor.limit or cursor.padded:
        return False
    rule = rule_at(ANY_VALUE, field)
    if rule.type == 0 or rule.type == MESSAGE or cursor.kind != rule.wire:
        return False
    return rule.type != STRING or is_utf8(payload(field))


@cfunc
@inline
@nogil
def is_plain_pair(text: Text) -> Flag:
    """Is this KeyValue a regular key and then a plain value?"""
    cursor = enter(text)
    field = address(cursor)
    if not (advance(field) and cursor.tag[0] == KEY_FIELD << 3 | SIZED and is_utf8(payload(field))):
        return False
    if not (advance(field) and cursor.tag[0] == VALUE_FIELD << 3 | SIZED) or cursor.at < cursor.limit or cursor.padded:
        return False
    return is_plain_value(payload(field))


@final
@cclass
class Validator:
    """Checks a request as it is made, and is then the report on it. It raises BadInput or TooLarge."""

    records = declare(Size, visibility="readonly")
    broken_texts = declare(Size, visibility="readonly")
    unknown_fields = declare(Size, visibility="readonly")  # or known ones of another wire type
    irregular = declare(Flag, visibility="readonly")
    keys: Interner
    plain_pairs: KeyValue[16]  # the last seen, by their place in a list
    fault: cython.int
    fault_at: Bytes

    def __init__(self, root: cython.int, request: object) -> None:
        self.keys = Interner()
        text = text_of_held(request)
        if text.size < 4096:  # giving up the GIL would cost more than the check
            self.check(root, text, ENVELOPE, 0)
        else:
            with nogil:
                self.check(root, text, ENVELOPE, 0)
        place = self.fault_at - text.start
        if self.fault == MALFORMED:
            raise errors.BadInput(f"this is not OTLP protobuf: the field at byte {place} is malformed or cut short")
        if self.fault == TOO_DEEP:
            raise errors.BadInput(f"the value at byte {place} is nested more than {NESTING_MAX} deep")
        if self.fault == TOO_MANY:
            raise errors.TooLarge(f"the request has more than {REQUEST_RECORDS_MAX} records; send smaller batches")
        if self.fault:
            part = f"record {self.records}" if self.fault == LARGE_RECORD else "the resource, scope or metric"
            raise errors.TooLarge(f"{part} at byte {place} is larger than {RECORD_BYTES_MAX} bytes")

    @cfunc
    @nogil
    def fail(self, fault: cython.int, at: Bytes) -> Flag:
        self.fault, self.fault_at = fault, at
        return False

    @cfunc
    @nogil
    def check(self, message: cython.int, text: Text, role: cython.int, depth: Size) -> Flag:
        """Check one message. Return False at a fault, which refuses the request."""
        if message == ARRAY_VALUE or message == KEY_VALUE_LIST:
            depth += 1
        if depth > NESTING_MAX:
            return self.fail(TOO_DEEP, text.start)
        cursor = enter(text)
        field = address(cursor)
        seen: U32 = 0  # the bits of the fields so far
        previous = 0
        context_size: Size = 0
        key_bits = declare(U64[8])  # a Bloom filter of the attributes' keys so far
        suspect_keys = 0  # the number of the field in which a key may have come twice
        pairs = 0
        while advance(field):
            rule = rule_at(message, field)
            if rule.type == 0 or cursor.kind != rule.wire:
                self.unknown_fields += 1
                self.irregular = True
                continue
            if seen & rule.bit and not (rule.repeated and cursor.number == previous):
                self.irregular = True
            if message == KEY_VALUE and cursor.number < previous:
                self.irregular = True
            if role == ENVELOPE and rule.role == PLAIN:
                context_size += whole_field(field).size
                if context_size > RECORD_BYTES_MAX:
                    return self.fail(LARGE_CONTEXT, cursor.tag)
            if rule.type != MESSAGE or rule.child != KEY_VALUE:
                if not self.check_field(rule, field, depth):
                    return False
            else:
                if not seen & rule.bit:
                    memset(key_bits, 0, 64)
                key_hash = self.check_pair(payload(field), address(self.plain_pairs[pairs & 15]), depth)
                pairs += 1
                if self.fault:
                    return False
                bit: U64 = cython.cast(U64, 1) << (key_hash & 63)
                if key_bits[key_hash >> 61] & bit:
                    suspect_keys = cursor.number
                key_bits[key_hash >> 61] |= bit
            seen |= rule.bit
            previous = cursor.number
        if cursor.kind == BROKEN:
            return self.fail(MALFORMED, cursor.tag)
        if cursor.padded:
            self.irregular = True
        if suspect_keys and not self.irregular:
            self.irregular = self.repeats_key(text, suspect_keys)
        return True

    @cfunc
    @inline
    @nogil
    def check_pair(self, text: Text, last: cython.pointer[KeyValue], depth: Size) -> U64:
        """Check an attribute, and return a hash of its key. Many are the very one that the record before had there."""
        if text.size and same_text(text, last.text):
            return last.key_hash
        key_hash = hash_text(field_text(text, KEY_FIELD), 0)
        if is_plain_pair(text):
            last[0] = KeyValue(text, key_hash)
        else:
            self.check(KEY_VALUE, text, PLAIN, depth)
        return key_hash

    @cfunc
    @inline
    @nogil
    def check_field(self, rule: RuleRef, field: CursorRef, depth: Size) -> Flag:
        if rule.type == STRING and not is_utf8(payload(field)):
            self.broken_texts += 1
            self.irregular = True
        elif rule.type == PACKED:
            numbers = enter(payload(field))
            numbers.kind = wire_of(rule.child)
            while numbers.at < numbers.limit:
                if not read_value(address(numbers)):
                    return self.fail(MALFORMED, field.tag)
            self.irregular |= numbers.padded
        elif rule.type == MESSAGE:
            if rule.child == ANY_VALUE and is_plain_value(payload(field)):
                return True
            if rule.role == RECORD:
                self.records += 1
                if self.records > REQUEST_RECORDS_MAX:
                    return self.fail(TOO_MANY, field.tag)
                if payload(field).size > RECORD_BYTES_MAX:
                    return self.fail(LARGE_RECORD, field.tag)
            return self.check(rule.child, payload(field), rule.role, depth)
        return True

    @cfunc
    @nogil
    def repeats_key(self, text: Text, number: cython.int) -> Flag:
        """Does a key come twice among these attributes?"""
        self.keys.clear()
        cursor = enter(text)
        while advance(address(cursor)):
            known = self.keys.count
            if cursor.number == number and self.keys.add(field_text(payload(address(cursor)), KEY_FIELD)) < known:
                return True
        return False
