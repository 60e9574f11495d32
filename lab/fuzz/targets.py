"""Each target takes any bytes. It may refuse them with a RipstopError; anything else that it raises is a bug."""

import base64
import json
import tempfile
from array import array
from collections.abc import Callable
from functools import cache
from pathlib import Path

import google_crc32c
import msgspec
import numpy as np
import pyarrow as pa

from lab.fuzz.advice import PIECES, check_advice
from lab.fuzz.checks import NOW, SIZE_MAX, must_admit, tight
from lab.fuzz.doors import bulk, http, syslog
from lab.fuzz.extraction import extractions
from lab.fuzz.formats import files, formatted
from lab.fuzz.logql import go_templates, stages
from lab.fuzz.patterns import templates
from lab.fuzz.promql import promql, promql_grammar
from lab.fuzz.reading import reading
from lab.fuzz.traceql import traceql, traceql_grammar
from ripstop import kernels
from ripstop.catalog.edit_log import Checkpoint
from ripstop.collect.lines import LineParser, Place
from ripstop.collect.style import Style
from ripstop.common.documents import load
from ripstop.errors import RipstopError
from ripstop.journal import frames
from ripstop.loki import queries
from ripstop.loki.parameters import Parameters
from ripstop.otlp import tables
from ripstop.otlp.arrays import BINARY, from_kernel
from ripstop.otlp.batch import Batch, Signal, admit
from ripstop.otlp.decode import decode_located, mend_shapes, rebuilder
from ripstop.otlp.locate import locate_records
from ripstop.otlp.patch import apply_patch
from ripstop.otlp.write import any_value, attributes, request_of, sized, wide
from ripstop.segment.batches import batch_rows_of
from ripstop.segment.filters import build_filters
from ripstop.segment.manifest import Manifest
from ripstop.store.operations import perform
from ripstop.store.store import Store

PROMOTED = tables.Attribute("string", "k"), tables.Attribute("int", "status"), tables.Attribute("double", "a.b")
STYLES = [Style(), Style(multiline=True), Style(time_format="%d/%b/%y %H:%M:%S %z"), Style(encoding="utf-16")]
LINES = ['{"a": {"b": 1.5}, "took": "2s", "level": "warn"}', 'a=1 size=2KB msg="x y"', "timeout é", "", r'"\/\u00e9"']


def protobuf(data: bytes) -> None:
    validate = kernels.validate_sent if data[0] < 128 else kernels.Validator
    batch = admit(Signal(data[0] % 3), tight(data[1:]), SIZE_MAX, validate=validate)
    assert batch.exact() == data[1:]


def custody(data: bytes) -> None:
    """Whatever is admitted must seal, and come back byte for byte."""
    signal = Signal(data[0] % 3)
    batch = admit(signal, data[1:], SIZE_MAX)
    batch.payload, batch.number, batch.received = tight(batch.payload), 1, NOW
    holes, rebuilt = list(tables.record_layout(signal, PROMOTED)), []
    for piece in locate_records(signal, [(0, batch)]):
        columns, records = decode_located(
            signal, piece, batch.payload, tables.ColumnOptions(PROMOTED, frozenset(["body"]))
        )
        mend_shapes(holes, columns, records)
        build_filters(signal, columns)
        for column in columns.values():
            column.validate(full=True)
        rebuilt.append(rebuilder(holes, columns).rebuild(0))
    assert (
        batch_rows_of([(0, batch)])[0][0].restore(rebuilt[0] if rebuilt else kernels.Records(b"", b"")).exact()
        == data[1:]
    )


def outlines(data: bytes) -> None:
    """What custody reads back from a Segment, had its checksums failed to notice damage."""
    records = kernels.Records(tight(b"\x08\x01\x10"), np.array([0, 2, 2, 1], np.uint32).view(np.uint8))
    kernels.join_request(data[0] % 3, data[1:], records)
    apply_patch(b"base of the patch", data)


def pages(data: bytes) -> None:
    """Likewise a page of texts. The first byte says where its levels end."""
    column = kernels.Column(40)
    kernels.put_page(column, data[-1] % 4, 37, tight(data[1 : 1 + data[0]]), tight(data[1 + data[0] : -1]))
    from_kernel(column, BINARY).validate(full=True)


def otlp_json(data: bytes) -> None:
    admit(signal := Signal(data[0] % 3), kernels.protobuf_of_json(signal, tight(data[1:]), SIZE_MAX), SIZE_MAX)


def pushes(data: bytes) -> None:
    convert = kernels.otlp_of_loki_json if data[0] % 2 else kernels.otlp_of_loki_protobuf
    must_admit(Signal.logs, convert(tight(data[1:]), SIZE_MAX))


def must_be_regular(writer: kernels.SampleWriter) -> None:
    """Remote write goes to the journal unchecked, so the writer must never need the validator."""
    try:
        report = kernels.Validator(Signal.metrics, tight(writer.finish()))
    except RipstopError as error:
        assert "as OTLP's protobuf" in str(error), f"what we wrote is refused: {error}"
        return
    assert not report.irregular
    assert report.records == writer.records
    writer.first_refusal()


def remote_write(data: bytes) -> None:
    writer = kernels.SampleWriter(0, SIZE_MAX if data[0] < 192 else 8 * (data[0] - 191))
    kernels.read_remote_write(tight(data[1:]), 1 + data[0] % 2, writer)
    must_be_regular(writer)


def scrapes(data: bytes) -> None:
    writer = kernels.SampleWriter(0, SIZE_MAX if data[0] < 192 else 8 * (data[0] - 191))
    target = kernels.TargetLabels({"instance": "i", "job": "j", "a": "b"}, data[0] & 2)
    reader = kernels.ExpositionReader(writer, target, NOW // 10**6)
    reader.read(tight(data[1:]), data[0] & 1)
    reader.series.mark_gone(kernels.ScrapedSeries(), target, NOW // 10**6, writer)
    must_be_regular(writer)


def lines(data: bytes) -> None:
    taken = LineParser(STYLES[data[0] % len(STYLES)], None, "node", Place()).parse(data[1:], data[0] < 128, NOW / 1e9)
    must_admit(Signal.logs, taken.payload)


def labels(data: bytes) -> None:
    columns = {"service": "s", "resource": '{"a":1}', "body": data.decode(errors="replace")}
    views = [kernels.View(pa.array([columns.get(name)], pa.string())) for name in kernels.LOKI_COLUMNS]
    gatherer = kernels.Gatherer(b"s" * len(views), bytes(len(views)), kernels.RowTemplate([]))
    only = array("q", [0])
    rows = kernels.RowSet(1, [gatherer.gather(views, only)], [only])
    lines = kernels.View(pa.array([columns["body"]]))
    codes = kernels.PARSER_CODES
    parsers = [(codes["json"], lines), (codes["unpack"], lines), (codes["logfmt"] + codes["--keep-empty"], lines)]
    writer = kernels.StreamWriter(False, parsers, [(b"a", kernels.View())])
    streams, _ = writer.streams(rows, kernels.View(), data[0] % 2, SIZE_MAX)
    json.loads(bytes(streams))
    assert b"\x1b" not in bytes(kernels.harmless(tight(data), False))
    kernels.go_unescaped(tight(data))


class Bytes:
    path = Path("journal")

    def __init__(self, data: bytes) -> None:
        self.read = lambda offset, size: data[offset : offset + size]


def journal_frames(data: bytes) -> None:
    """The first frame's checksums are mended, or nearly every input would stop at them."""
    if len(data) >= frames.HEADER.size:
        _, _, *fields, _, _ = frames.HEADER.unpack_from(data)
        rest = data[frames.HEADER.size :]
        crc = google_crc32c.value(rest[: sum(fields[-3:])])
        data = frames._with_checksum(frames.FIELDS.pack(frames.MAGIC, frames.VERSION, *fields, crc), 0) + rest
    for chunk in frames.read_chunks(Bytes(data), 0, len(data)):
        assert chunk.start < chunk.end <= len(data)


def manifests(data: bytes) -> None:
    format = 1 if data[0] & 4 else 2
    sealed = b'{"format":%d,"crc32c":%d,"content":%b}' % (format, google_crc32c.extend(format, data[1:]), data[1:])
    load(sealed if data[0] % 4 else data[1:], Manifest if data[0] % 2 else Checkpoint, "it")


@cache
def small_store() -> tuple[Store, tempfile.TemporaryDirectory]:
    store = Store(Path((folder := tempfile.TemporaryDirectory()).name))
    records = (wide(1, NOW + n) + sized(5, any_value(line)) + attributes(6, {"n": n}) for n, line in enumerate(LINES))
    store.append([Batch(Signal.logs, request_of({"service.name": "api"}, b"".join(sized(2, one) for one in records)))])
    store.seal()
    return store, folder


def filters(data: bytes) -> None:
    request = {"filter": data[1:].decode(errors="replace"), "ignore_case": data[0] % 2 == 1, "highlight": True}
    check_advice(small_store()[0], request)


def filter_grammar(data: bytes) -> None:
    """Each byte picks a piece, so that most inputs get past the lexer."""
    filters(data[:1] + "".join(PIECES[byte % len(PIECES)] for byte in data[1:]).encode())


def escapes(data: bytes) -> None:
    halves = data[: len(data) // 2], data[len(data) // 2 :]
    offsets = np.array([0, len(halves[0]), len(data)], np.int32)
    texts = kernels.View(pa.Array.from_buffers(BINARY, 2, [None, pa.py_buffer(offsets), pa.py_buffer(tight(data))]))
    read = from_kernel(kernels.with_escapes_read(texts, -1), BINARY)
    assert bool(kernels.escape_kinds_in(texts)) == (read.null_count < 2)
    assert all(text is None or len(text) < len(half) for text, half in zip(read.to_pylist(), halves, strict=True))
    kernels.extract_member(texts, b"a.b.c", False, True)


def requests(data: bytes) -> None:
    names = "query", "aggregate", "context", "fields", "tail", "patterns", "contrast"
    json.loads(perform(small_store()[0], names[data[0] % len(names)], data[1:]))


def logql(data: bytes) -> None:
    asked = Parameters(data.decode(errors="replace"), str(NOW - 10**10), str(NOW + 10**10), step="5")
    msgspec.json.encode(small_store()[0].query(lambda snapshot: queries.query_range(snapshot, asked)))


def page_tokens(data: bytes) -> None:
    for page in (base64.urlsafe_b64encode(data).decode(), data.decode(errors="replace"))[data[0] % 2 :]:
        perform(small_store()[0], "query", {"page": page})
        raise AssertionError("a token that the store never gave was taken")


# Each with its share of the inputs, which follows from how fast it runs.
TARGETS: dict[Callable[[bytes], None], float] = {
    protobuf: 0.2,
    custody: 0.03,
    outlines: 0.1,
    pages: 0.04,
    otlp_json: 0.12,
    pushes: 0.1,
    http: 0.03,
    syslog: 0.01,
    bulk: 0.06,
    remote_write: 0.08,
    scrapes: 0.05,
    lines: 0.03,
    reading: 0.03,
    labels: 0.04,
    stages: 0.02,
    go_templates: 0.02,
    formatted: 0.03,
    files: 0.02,
    journal_frames: 0.05,
    manifests: 0.05,
    templates: 0.01,
    extractions: 0.02,
    filters: 0.008,
    filter_grammar: 0.008,
    escapes: 0.02,
    requests: 0.016,
    logql: 0.016,
    promql: 0.012,
    promql_grammar: 0.004,
    traceql: 0.012,
    traceql_grammar: 0.004,
    page_tokens: 0.01,
}


def attempt(target: Callable[[bytes], None], data: bytes) -> None:
    try:
        if data:
            target(data)
    except RipstopError as error:
        assert "bug in Ripstop" not in str(error)
