"""OTLP's messages as one table, which every kernel walks. A test holds it to the published descriptors.

A field reads `number name type`, with `*` for repeated and `|` for a member of the oneof. `>column` names the column
that holds it, and `>` alone spreads a message's fields over columns. Any other field joins the table's JSON remainder.
"""

import re

import cython
from cython import address, cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.protobuf import NARROW, SIZED, VARINT, WIDE
from ripstop.kernels.base.types import Code, CursorRef, Rule, RuleRef

OTLP = """
logs: 1 resource_logs *ResourceLogs
metrics: 1 resource_metrics *ResourceMetrics
spans: 1 resource_spans *ResourceSpans
AnyValue: 1 string_value |string, 2 bool_value |bool, 3 int_value |int64, 4 double_value |double,
    5 array_value |ArrayValue, 6 kvlist_value |KeyValueList, 7 bytes_value |bytes
KeyValue: 1 key string, 2 value AnyValue
ArrayValue: 1 values *AnyValue
KeyValueList: 1 values *KeyValue
ResourceContext: 1 resource Resource>, 3 schema_url string, 14 node string>node, 15 service string>service
ScopeContext: 1 scope InstrumentationScope>, 3 schema_url string
MetricContext: 1 name string>name, 2 description string, 3 unit string>unit, 12 metadata *KeyValue,
    13 kind enum>kind, 14 temporality enum>temporality, 15 monotonic bool>monotonic
Resource: 1 attributes *KeyValue>resource, 2 dropped_attributes_count uint32, 3 entity_refs *EntityRef
EntityRef: 1 schema_url string, 2 type string, 3 id_keys *string, 4 description_keys *string
InstrumentationScope: 1 name string, 2 version string, 3 attributes *KeyValue, 4 dropped_attributes_count uint32

ResourceLogs: 1 resource Resource, 2 scope_logs *ScopeLogs, 3 schema_url string
ScopeLogs: 1 scope InstrumentationScope, 2 log_records *LogRecord, 3 schema_url string
LogRecord: 1 time_unix_nano time>time, 2 severity_number int32>severity_number, 3 severity_text string>severity_text,
    5 body AnyValue>body, 6 attributes *KeyValue>attributes, 7 dropped_attributes_count uint32, 8 flags fixed32,
    9 trace_id id>trace_id, 10 span_id id>span_id, 11 observed_time_unix_nano time>observed_time,
    12 event_name string>event_name

ResourceSpans: 1 resource Resource, 2 scope_spans *ScopeSpans, 3 schema_url string
ScopeSpans: 1 scope InstrumentationScope, 2 spans *Span, 3 schema_url string
Span: 1 trace_id id>trace_id, 2 span_id id>span_id, 3 trace_state string, 4 parent_span_id id>parent_span_id,
    5 name string>name, 6 kind enum>kind, 7 start_time_unix_nano time>time, 8 end_time_unix_nano end>duration_ns,
    9 attributes *KeyValue>attributes, 10 dropped_attributes_count uint32, 11 events *Event>events,
    12 dropped_events_count uint32, 13 links *Link>links, 14 dropped_links_count uint32, 15 status Status>,
    16 flags fixed32>flags
Event: 1 time_unix_nano time, 2 name string, 3 attributes *KeyValue, 4 dropped_attributes_count uint32
Link: 1 trace_id id, 2 span_id id, 3 trace_state string, 4 attributes *KeyValue, 5 dropped_attributes_count uint32,
    6 flags fixed32
Status: 2 message string>status_message, 3 code enum>status

ResourceMetrics: 1 resource Resource, 2 scope_metrics *ScopeMetrics, 3 schema_url string
ScopeMetrics: 1 scope InstrumentationScope, 2 metrics *Metric, 3 schema_url string
Metric: 1 name string, 2 description string, 3 unit string, 5 gauge |Gauge, 7 sum |Sum, 9 histogram |Histogram,
    10 exponential_histogram |ExponentialHistogram, 11 summary |Summary, 12 metadata *KeyValue
Gauge: 1 data_points *NumberDataPoint
Sum: 1 data_points *NumberDataPoint, 2 aggregation_temporality enum, 3 is_monotonic bool
Histogram: 1 data_points *HistogramDataPoint, 2 aggregation_temporality enum
ExponentialHistogram: 1 data_points *ExponentialHistogramDataPoint, 2 aggregation_temporality enum
Summary: 1 data_points *SummaryDataPoint
NumberDataPoint: 2 start_time_unix_nano time>start_time, 3 time_unix_nano time>time, 4 as_double |double>value,
    5 exemplars *Exemplar>exemplars, 6 as_int |sfixed64>value_int, 7 attributes *KeyValue>attributes,
    8 flags uint32>flags
HistogramDataPoint: 2 start_time_unix_nano time>start_time, 3 time_unix_nano time>time, 4 count fixed64>count,
    5 sum double>sum, 6 bucket_counts *fixed64>bucket_counts, 7 explicit_bounds *double>explicit_bounds,
    8 exemplars *Exemplar>exemplars, 9 attributes *KeyValue>attributes, 10 flags uint32>flags, 11 min double>min,
    12 max double>max
ExponentialHistogramDataPoint: 1 attributes *KeyValue>attributes, 2 start_time_unix_nano time>start_time,
    3 time_unix_nano time>time, 4 count fixed64>count, 5 sum double>sum, 6 scale sint32>scale,
    7 zero_count fixed64>zero_count, 8 positive PositiveBuckets>, 9 negative NegativeBuckets>, 10 flags uint32>flags,
    11 exemplars *Exemplar>exemplars, 12 min double>min, 13 max double>max, 14 zero_threshold double>zero_threshold
PositiveBuckets: 1 offset sint32>positive_offset, 2 bucket_counts *uint64>positive_counts
NegativeBuckets: 1 offset sint32>negative_offset, 2 bucket_counts *uint64>negative_counts
SummaryDataPoint: 2 start_time_unix_nano time>start_time, 3 time_unix_nano time>time, 4 count fixed64>count,
    5 sum double>sum, 6 quantile_values *ValueAtQuantile>quantiles, 7 attributes *KeyValue>attributes,
    8 flags uint32>flags
ValueAtQuantile: 1 quantile double, 2 value double
Exemplar: 2 time_unix_nano time, 3 as_double |double, 4 span_id id, 5 trace_id id, 6 as_int |sfixed64,
    7 filtered_attributes *KeyValue
"""
FIELDS = {
    message: re.findall(r"(\d+) (\w+) ([*|]?)(\w+)(>\w*)?", fields)
    for message, fields in re.findall(r"^(\w+):(.*(?:\n .*)*)", OTLP, re.MULTILINE)
}
MESSAGES = list(FIELDS)
ANY_VALUE = declare(Code, 3)
KEY_VALUE = declare(Code, 4)
ARRAY_VALUE = declare(Code, 5)
KEY_VALUE_LIST = declare(Code, 6)
LOG_RECORD = declare(cython.int, MESSAGES.index("LogRecord"))
SPAN = declare(cython.int, MESSAGES.index("Span"))

# The numbers of the fields that several kernels name.
RESOURCE_FIELD = declare(Code, 1)
RESOURCE_ATTRIBUTES_FIELD = declare(Code, 1)
KEY_FIELD = declare(Code, 1)
VALUE_FIELD = declare(Code, 2)
STRING_VALUE_FIELD = declare(Code, 1)
LOG_TIME_FIELD = declare(Code, 1)
BODY_FIELD = declare(Code, 5)
LOG_ATTRIBUTES_FIELD = declare(Code, 6)
OBSERVED_TIME_FIELD = declare(Code, 11)
SPAN_START_FIELD = declare(Code, 7)

# Shapes store these numbers: they are part of the Segment format.
STRING = declare(Code, 1)
BYTES = declare(Code, 2)
ID = declare(Code, 3)
MESSAGE = declare(Code, 4)
BOOL = declare(Code, 5)
ENUM = declare(Code, 6)
INT32 = declare(Code, 7)
SINT32 = declare(Code, 8)
UINT32 = declare(Code, 9)
INT64 = declare(Code, 10)
UINT64 = declare(Code, 11)
FIXED32 = declare(Code, 12)
FIXED64 = declare(Code, 13)
SFIXED64 = declare(Code, 14)
DOUBLE = declare(Code, 15)
TIME = declare(Code, 16)
END_TIME = declare(Code, 17)
PACKED = declare(Code, 18)  # repeated numbers, of the type that is the rule's `child`
TYPE_NAMES = (
    "none string bytes id message bool enum int32 sint32 uint32 int64 uint64 fixed32 fixed64 sfixed64 double time end"
)

# A record becomes a row. An envelope holds records, or other envelopes.
PLAIN = declare(Code, 0)
ENVELOPE = declare(Code, 1)
RECORD = declare(Code, 2)

NUMBERS = declare(Code, 17)  # one more than the highest field number
RULES = declare(Rule[17][40])
RULE_NAMES: list[bytes] = []  # keeps alive what the rules point at


@cfunc
@inline
@nogil
def wire_of(type: cython.int) -> cython.int:
    if type <= MESSAGE or type == PACKED:
        return SIZED
    if type < FIXED32:
        return VARINT
    return NARROW if type == FIXED32 else WIDE


@cfunc
@inline
@nogil
def rule_at(message: cython.int, cursor: CursorRef) -> RuleRef:
    """Return the rule for the field just passed. An unknown field's has no type."""
    return address(RULES[message][cursor.number if cursor.number < NUMBERS else 0])


def field_names(message: int) -> dict[int, str]:
    """Return the names of a message's fields, by their numbers."""
    return {int(number): name for number, name, *_ in FIELDS[MESSAGES[message]]}


def role_of(message: str) -> int:
    """Return RECORD, ENVELOPE or PLAIN."""
    if message in ("LogRecord", "Span") or message.endswith("DataPoint"):
        return RECORD
    if message not in FIELDS or message in ("AnyValue", "KeyValue"):  # a scalar, or one that may contain itself
        return PLAIN
    for _, _, _, type_name, _ in FIELDS[message]:
        if role_of(type_name) != PLAIN:
            return ENVELOPE
    return PLAIN


def define_rules() -> None:
    for message, fields in enumerate(FIELDS.values()):
        for number, name, quantifier, type_name, _ in fields:
            place: cython.int = int(number)
            rule: RuleRef = address(RULES[cython.cast(cython.int, message)][place])
            if type_name in FIELDS:
                rule.type = MESSAGE
                rule.child = MESSAGES.index(type_name)
                rule.role = role_of(type_name)
            else:
                rule.type = TYPE_NAMES.split().index(type_name)
            if quantifier == "*" and rule.type > MESSAGE:
                rule.child = rule.type
                rule.type = PACKED
            rule.repeated = quantifier == "*" and rule.type != PACKED
            rule.wire = wire_of(rule.type)
            rule.bit = 1 if quantifier == "|" else 1 << place
            RULE_NAMES.append(name.encode())
            rule.name = text_of(RULE_NAMES[-1])


define_rules()
