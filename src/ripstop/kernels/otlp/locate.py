"""Finds the records of requests: one Entry each, and one copy of each context (resource, scope, metric) around them.

This is the first half of decoding. It can stop at any record and go on later.
"""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.hashing import Interner, hash_text, mix, same_text
from ripstop.kernels.base.protobuf import (
    VARINT,
    advance,
    enter,
    field_text,
    find_field,
    payload,
    put_number,
    put_sized,
    whole_field,
)
from ripstop.kernels.base.types import (
    I64,
    U64,
    Code,
    Cursor,
    Entry,
    Extent,
    Filled,
    Flag,
    NodeSeen,
    RequestRef,
    Size,
    Text,
    Void,
)
from ripstop.kernels.otlp.requests import Requests
from ripstop.kernels.otlp.schema import ENVELOPE, KEY_VALUE, LOG_RECORD, MESSAGE, PLAIN, RECORD, SPAN, rule_at

POINT_DEPTH = declare(Code, 4)  # request, resource, scope, metric, and its gauge, sum or histogram


@cfunc
@inline
@nogil
def time_field(record: Text, number: cython.int) -> I64:
    """Return a time, or 0 for one that counts as absent."""
    return max(0, cast(I64, find_field(record, number).value))


@cfunc
@nogil
def resource_text(resource: Text, key: Text, otherwise: Text) -> Text:
    cursor = enter(resource)
    while advance(field := address(cursor)):
        if cursor.number == 1 and same_text(field_text(payload(field), 1), key):
            value = field_text(field_text(payload(field), 2), 1)
            return value if value.size else otherwise
    return otherwise


@cfunc
@nogil
def series_hash(message: cython.int, point: Text) -> U64:
    series: U64 = 0
    cursor = enter(point)
    while advance(field := address(cursor)):
        if rule_at(message, field).type == MESSAGE and rule_at(message, field).child == KEY_VALUE:
            series += hash_text(payload(field), 0)
    return series


@final
@cclass
class Locator:
    rows = declare(Size, visibility="readonly")
    entries: Buffer
    record_bytes: Size
    contexts: Interner
    nodes: Interner
    sightings: Buffer
    scratch: Buffer

    requests: Requests
    begun: Size  # how many of them
    request: RequestRef
    entry: Entry  # the parts that the next record shares with the last
    node: Size
    service_hash: U64
    resource_hash: U64
    cursors: Cursor[5]
    envelopes: Text[5]
    messages: cython.int[5]
    depth: Size
    described: Size  # the depth to which the open envelopes are in `contexts`

    def __init__(self, requests: Requests) -> None:
        self.entries, self.sightings, self.scratch = Buffer(), Buffer(), Buffer()
        self.contexts, self.nodes = Interner(), Interner()
        self.requests, self.depth = requests, -1

    @cfunc
    @nogil
    def begin(self) -> Flag:
        """Start on the next request, if there is one."""
        if self.begun == self.requests.count:
            return False
        self.request = self.requests.get(self.begun)
        self.begun += 1
        self.entry.batch, self.entry.index = self.request.number, 0
        self.cursors[0], self.messages[0] = enter(self.request.text), self.request.signal
        self.depth = self.described = 0
        return True

    def skip(self, batch: I64, records: Size, end: Size) -> None:
        """If this Batch comes first, jump past so many of its records, the last of which ends at the offset `end`."""
        if not self.begin() or self.request.number != batch:
            return
        place = self.request.text.start + end - self.request.offset
        self.entry.index = records
        while advance(field := address(self.cursors[self.depth])):
            rule = rule_at(self.messages[self.depth], field)
            if rule.role == RECORD:
                field.at = place
                return
            if rule.role == ENVELOPE and field.at >= place:
                self.descend(rule.child, payload(field))

    def run(self, rows_max: Size, bytes_max: Size) -> bool:
        """Go on until the requests end, which returns True, or until this much awaits `take`."""
        with nogil:
            ended = self.walk(rows_max, bytes_max)
        return ended

    def take(self) -> tuple[Filled, Filled, list[bytes], Filled]:
        """Hand over the entries, the contexts that they point into, and the nodes with their sightings."""
        found = self.entries, self.contexts.texts, self.nodes.to_list(), self.sightings
        self.entries, self.sightings = Buffer(self.entries.size), Buffer()
        self.contexts, self.nodes = Interner(), Interner()
        self.rows = self.record_bytes = self.described = 0
        return found

    @cfunc
    @nogil
    def walk(self, rows_max: Size, bytes_max: Size) -> Flag:
        while self.depth >= 0 or self.begin():
            if self.rows >= rows_max or self.record_bytes + self.contexts.texts.size >= bytes_max:
                return False
            field = address(self.cursors[self.depth])
            if not advance(field):
                self.depth -= 1
                continue
            rule = rule_at(self.messages[self.depth], field)
            if rule.role == RECORD:
                self.add(rule.child, payload(field))
            elif rule.role == ENVELOPE:
                self.descend(rule.child, payload(field))
        return True

    @cfunc
    @nogil
    def descend(self, message: cython.int, envelope: Text) -> Void:
        self.described = min(self.described, self.depth)
        self.depth += 1
        self.envelopes[self.depth], self.messages[self.depth] = envelope, message
        self.cursors[self.depth] = enter(envelope)

    @cfunc
    @nogil
    def add(self, message: cython.int, record: Text) -> Void:
        if self.described < self.depth:
            self.describe()
        entry, received = address(self.entry), self.request.received
        if message == LOG_RECORD:
            entry.time = time_field(record, 1) or time_field(record, 11) or received
        else:
            entry.time = time_field(record, 7 if message == SPAN else 3) or received
        if self.depth == POINT_DEPTH:
            entry.cluster = entry.cluster >> 20 << 20 | series_hash(message, record) >> 44
        entry.message = message
        entry.record = Extent(self.request.offset + (record.start - self.request.text.start), record.size)
        self.entries.put(entry, cython.sizeof(Entry))
        entry.index += 1
        self.rows += 1
        self.record_bytes += record.size
        if self.sightings.overflowed or self.scratch.overflowed or self.nodes.texts.overflowed:
            self.entries.overflowed = True
            return
        sighting = cast(cython.pointer[NodeSeen], self.sightings.data) + self.node
        sighting.latest = max(sighting.latest, entry.time) if sighting.received == received else entry.time
        sighting.newest, sighting.received = max(sighting.newest, entry.time), received

    @cfunc
    @nogil
    def describe(self) -> Void:
        """Note the contexts that changed. Rows cluster by service or metric name, then resource, then series."""
        if self.described < 1:
            self.describe_resource()
        if self.described < 2:
            self.copy_context(2)
            self.keep_context(1)
        leader = self.service_hash
        if self.depth == POINT_DEPTH:
            self.describe_metric()
            leader = hash_text(field_text(self.envelopes[3], 1), 0)
        self.entry.cluster = leader >> 40 << 40 | self.resource_hash >> 24
        self.described = self.depth

    @cfunc
    @nogil
    def describe_resource(self) -> Void:
        resource, unknown = field_text(self.envelopes[1], 1), ascii_text(b"unknown")
        service = resource_text(resource, ascii_text(b"service.name"), unknown)
        node = self.request.sender
        if not node.size:
            node = resource_text(resource, ascii_text(b"service.instance.id"), unknown)
            node = resource_text(resource, ascii_text(b"host.name"), node)
        self.copy_context(1)
        put_sized(self.scratch, 14, node)
        put_sized(self.scratch, 15, service)
        self.keep_context(0)
        self.service_hash = hash_text(service, 0)
        self.resource_hash = mix(hash_text(self.scratch.since(0), 0), 0)
        self.node = self.nodes.add(node)
        self.sightings.put_zeros(self.nodes.count * cython.sizeof(NodeSeen) - self.sightings.size)

    @cfunc
    @nogil
    def describe_metric(self) -> Void:
        self.copy_context(3)
        put_number(self.scratch, 13, VARINT, self.cursors[3].number)
        cursor = enter(self.envelopes[4])
        while advance(address(cursor)):
            if cursor.kind == VARINT:  # the temporality, and whether a sum is monotonic
                put_number(self.scratch, 12 + cursor.number, VARINT, cursor.value)
        self.keep_context(2)

    @cfunc
    @nogil
    def copy_context(self, depth: Size) -> Void:
        self.scratch.size = 0
        cursor = enter(self.envelopes[depth])
        while advance(field := address(cursor)):
            if rule_at(self.messages[depth], field).role == PLAIN:
                self.scratch.put_text(whole_field(field))

    @cfunc
    @nogil
    def keep_context(self, level: Size) -> Void:
        number = self.contexts.add(self.scratch.since(0))
        self.entry.contexts[level] = self.contexts.extent(number) if self.scratch.size else Extent(0, 0)
