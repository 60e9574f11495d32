"""What a push to Loki is in OTLP, whatever its encoding: each stream a resource, and each entry a record."""

import cython
from cython import address, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import I64, Code, Size, Text, Void
from ripstop.kernels.json.tokens import next_member, token_text
from ripstop.kernels.lines.known_keys import SEVERITY_KEY, meaning_of, note_field
from ripstop.kernels.lines.severity import find_severity, named_severity
from ripstop.kernels.otlp.log_writer import LogWriter

# The labels that may name a stream's service, in Loki's order, and its host. The first of each is OTLP's own key.
SERVICE_LABELS = (
    "service.name service_name service app application app_name name app_kubernetes_io_name container container_name "
    "k8s_container_name component workload job k8s_job_name"
)
HOST_LABELS = "host.name host_name host hostname node_name nodename"
NAMING_LABELS = declare(Interner, Interner())  # those of the service, and then those of the host
SERVICE_KEY = declare(Code, 0)
HOST_KEY = declare(Size, len(SERVICE_LABELS.split()))
UNNAMED = declare(Code, 255)


def define_naming_labels() -> None:
    for label in f"{SERVICE_LABELS} {HOST_LABELS}".encode().split():
        NAMING_LABELS.add(text_of(label))


define_naming_labels()


@cfunc
@nogil
def severity_in(line: Text) -> cython.int:
    if not line.size or line.start[0] != ord("{"):
        return find_severity(line, line.start)
    cursor = enter(line)
    key = declare(Text)
    while next_member(address(cursor), address(key)):
        if meaning_of(key) == SEVERITY_KEY:
            return named_severity(token_text(address(cursor)))
    return 0


@final
@cclass
class BestName:
    """Keeps the value of the label, among those of a stream, that comes first in NAMING_LABELS."""

    label: Size  # its number there, or UNNAMED
    value: Buffer

    def __init__(self) -> None:
        self.value = Buffer()

    @cfunc
    @inline
    @nogil
    def offer(self, label: Size, value: Text) -> Void:
        if label < self.label:
            self.label = label
            self.value.size = 0
            self.value.put_text(value)

    @cfunc
    @inline
    @nogil
    def put(self, writer: LogWriter, key: Size) -> Void:
        """Write it under OTLP's key, unless it was found under that."""
        if key < self.label < UNNAMED:
            writer.put_resource_attribute(NAMING_LABELS.get(key), self.value.since(0))
        writer.out.overflowed |= self.value.overflowed


@final
@cclass
class PushWriter:
    """Writes streams as OTLP: for each, `open_stream`, its labels, `close_labels`, its entries and `close_stream`."""

    writer: LogWriter
    service: BestName
    host: BestName
    stream_severity: cython.int

    def __init__(self, out: Buffer) -> None:
        self.writer = LogWriter(out)
        self.service = BestName()
        self.host = BestName()

    @cfunc
    @nogil
    def open_stream(self) -> Void:
        self.service.label = UNNAMED
        self.host.label = UNNAMED
        self.stream_severity = 0
        self.writer.open_resource()

    @cfunc
    @nogil
    def put_label(self, name: Text, value: Text) -> Void:
        self.writer.put_resource_attribute(name, value)
        if not self.stream_severity and meaning_of(name) == SEVERITY_KEY:
            self.stream_severity = named_severity(value)
        label = NAMING_LABELS.find(name) if value.size else -1
        if label >= HOST_KEY:
            self.host.offer(label, value)
        elif label >= SERVICE_KEY:
            self.service.offer(label, value)

    @cfunc
    @nogil
    def close_labels(self) -> Void:
        self.service.put(self.writer, SERVICE_KEY)
        self.host.put(self.writer, HOST_KEY)
        if self.service.label == UNNAMED:
            self.writer.put_resource_attribute(NAMING_LABELS.get(SERVICE_KEY), ascii_text(b"unknown_service"))
        self.writer.open_scope()

    @cfunc
    @nogil
    def close_stream(self) -> Void:
        self.writer.close_resource()

    @cfunc
    @inline
    @nogil
    def open_entry(self, time: I64, line: Text) -> Void:
        self.writer.open_record(line)
        self.writer.time = time
        self.writer.severity = self.stream_severity

    @cfunc
    @nogil
    def put_metadata(self, name: Text, value: Text) -> Void:
        """Write an attribute. An id also goes where OTLP keeps it, so that the line joins its trace."""
        self.writer.put_attribute(name, value)
        note_field(self.writer, meaning_of(name), value)

    @cfunc
    @inline
    @nogil
    def close_entry(self, line: Text) -> Void:
        if not self.writer.severity:
            self.writer.severity = severity_in(line)
        self.writer.close_record(0)
