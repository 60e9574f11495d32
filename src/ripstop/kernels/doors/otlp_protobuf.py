"""Checks that OTLP protobuf from a sender is what its address takes. Any bytes of the right outline would parse."""

import cython
from cython import address, cfunc, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.protobuf import SIZED, WIDE, advance, enter, field_text, find_field, payload, whole_field
from ripstop.kernels.base.types import FieldsMet, Filled, Flag, Input, Text, Void
from ripstop.kernels.doors.refusals import SIGNAL_COUNT, SIGNAL_NAMES, SkippedFields, wrong_signal
from ripstop.kernels.otlp.schema import (
    ENVELOPE,
    MESSAGES,
    PACKED,
    PLAIN,
    SPAN_START_FIELD,
    field_names,
    rule_at,
)
from ripstop.kernels.otlp.validate import Validator


def validate_sent(signal: cython.int, request: Filled) -> Validator:
    """Validate a request, and also refuse it if it is another signal's, or if its records lie in unknown fields."""
    try:
        report = Validator(signal, request)
    except errors.BadInput:
        refuse_other_signal(signal, request, None)
        raise
    if report.unknown_fields or report.broken_texts:
        refuse_other_signal(signal, request, report)
    if report.unknown_fields:
        refuse_skipped_records(signal, request, report)
    return report


def refuse_other_signal(signal: cython.int, request: Input, report: Validator | None) -> None:
    """Raise BadInput if a request that reads badly as this signal, or not at all, reads well as another."""
    for other in range(SIGNAL_COUNT):
        if other == signal or (MESSAGES[other] == "spans" and not starts_with_span(text_of(request))):
            continue
        try:
            rival = Validator(other, request)
        except (errors.BadInput, errors.TooLarge):
            continue
        if rival.unknown_fields or not rival.records:
            continue
        if report is None or report.unknown_fields or report.broken_texts > rival.broken_texts:
            raise wrong_signal(other, signal) from None


@cfunc
@nogil
def starts_with_span(request: Text) -> Flag:
    """Has the first record a start time? Without that test, a gauge or a log's body would pass for a span's name."""
    resource_spans = field_text(request, 1)
    scope_spans = field_text(resource_spans, 2)
    span = field_text(scope_spans, 2)
    return find_field(span, SPAN_START_FIELD).kind == WIDE


def refuse_skipped_records(signal: cython.int, request: Input, report: Validator) -> None:
    skipped = SkippedFields()
    skipped.records = report.records
    with nogil:
        note_skipped(skipped, signal, ENVELOPE, text_of(request))
    if skipped.held_records():
        field = enter(skipped.field)
        advance(address(field))
        place = skipped.field.start - text_of(request).start
        expected = ", ".join(f"{name} ({number})" for number, name in field_names(skipped.message).items())
        raise errors.BadInput(
            f"this is not OTLP protobuf for {SIGNAL_NAMES[signal]}: field {field.number} at byte {place} is unknown "
            f"or of the wrong type, and what it holds would be lost; expected {expected}"
        )


@cfunc
@nogil
def note_skipped(skipped: SkippedFields, message: cython.int, role: cython.int, text: Text) -> Void:
    """Go through the envelopes and records of a valid request."""
    met = FieldsMet(False, False, Text(text.start, 0), Text(text.start, 0))
    cursor = enter(text)
    field = address(cursor)
    while advance(field):
        rule = rule_at(message, field)
        if rule.type == 0 or (cursor.kind != rule.wire and rule.type != PACKED):
            if not met.unknown.size:
                met.unknown = whole_field(field)
            if not met.unknown_holder.size and cursor.kind == SIZED and payload(field).size:
                met.unknown_holder = whole_field(field)
            continue
        met.known = True
        if rule.role != PLAIN:
            met.children = True
            note_skipped(skipped, rule.child, rule.role, payload(field))
    if met.unknown.size:
        skipped.note(message, role, met)
