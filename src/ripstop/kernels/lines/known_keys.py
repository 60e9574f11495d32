"""The keys under which logs give a record's time, level and ids."""

import cython
from cython import cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.types import U8, Code, Text, Void
from ripstop.kernels.lines.severity import named_severity
from ripstop.kernels.otlp.log_writer import LogWriter

OTHER_KEY = declare(Code, 0)
TIME_KEY = declare(Code, 1)
SEVERITY_KEY = declare(Code, 2)
TRACE_KEY = declare(Code, 3)
SPAN_KEY = declare(Code, 4)
KEYS_BY_MEANING = {
    TIME_KEY: "time ts timestamp @timestamp t @t _time date datetime asctime Time Timestamp time_local time_iso8601 "
    "t.$date",
    SEVERITY_KEY: "level lvl severity levelname loglevel log_level log.level @l Level LogLevel severity_text "
    "level_name LEVEL SEVERITY Severity detected_level",
    TRACE_KEY: "trace_id traceId traceID trace.id TraceId",
    SPAN_KEY: "span_id spanId spanID span.id SpanId",
}
KNOWN_KEYS = declare(Interner, Interner())
KEY_MEANINGS = declare(U8[64])


def define_keys() -> None:
    for meaning, keys in KEYS_BY_MEANING.items():
        for key in keys.encode().split():
            KEY_MEANINGS[KNOWN_KEYS.add(text_of(key))] = meaning


define_keys()


@cfunc
@nogil
def meaning_of(key: Text) -> cython.int:
    known = KNOWN_KEYS.find(key)
    return KEY_MEANINGS[known] if known >= 0 else OTHER_KEY


@cfunc
@inline
@nogil
def note_field(writer: LogWriter, meaning: cython.int, value: Text) -> Void:
    """Give the open record the level or id that a field holds. Of several fields that give one, the first counts."""
    if meaning == SEVERITY_KEY and not writer.severity:
        writer.severity = named_severity(value)
    elif meaning == TRACE_KEY:
        writer.offer_trace_id(value)
    elif meaning == SPAN_KEY:
        writer.offer_span_id(value)
