"""Valid inputs, from which the fuzzer starts."""

import json
import random
from functools import cache

from google.protobuf.json_format import MessageToJson

from lab.fuzz import targets
from lab.fuzz.doors import BULK_SEEDS, HTTP_SEEDS, SYSLOG_SEEDS
from lab.fuzz.extraction import EXTRACTION_SEEDS
from lab.fuzz.formats import FILE_SEEDS, FORMATTED_SEEDS
from lab.fuzz.logql import GO_TEMPLATE_SEEDS, LOGQL_SEEDS, STAGE_SEEDS
from lab.fuzz.patterns import TEMPLATE_SEEDS
from lab.fuzz.promql import PROMQL_SEEDS
from lab.fuzz.reading import READING_SEEDS
from lab.fuzz.traceql import TRACEQL_SEEDS
from ripstop.journal import frames
from ripstop.otlp.batch import Batch, Signal
from ripstop.otlp.patch import make_patch
from ripstop.protocol.shipment import Gap, Origin
from ripstop.segment.batches import batch_rows_of
from testkit import pushes as written
from testkit import remote_write
from testkit.freaks import freakish
from testkit.messages import REQUESTS, wild_request

FILTERS = ['timeout OR (n>=1 NOT "é")', '~"t.+t" level>=warn', "service!=api n=* resource.a~b"]
FILTERS += ["n=1 and not level:warn || -x 'a b' n in (1, 2)", '{service=~"a.*"} |= \u201cx\u201d took>2s n=5xx a*b']
REQUESTS_JSON = [
    {
        "extract": "json",
        "filter": "n>0",
        "from": "-1h",
        "to": "2028-01-02T10:00:00.5Z",
        "limit": 2,
        "budget": {"rows": 1, "ms": 5},
    },
    {
        "by": ["n", "level"],
        "step": "10s",
        "measures": ["p95(n)", "distinct(a)", "share(n>1)"],
        "top": 2,
        "compare": "5s",
        "extract": "<a> <_>",
        "budget": {"bytes": 9},
        "explain": True,
    },
    {"id": f"{targets.NOW}-1-0", "before": 1, "after": 2},
    {"field": "n", "signal": "logs", "from": 5},
    {"after": 0, "limit": 1, "highlight": True, "filter": "t"},
    {"compare": "1h", "to": targets.NOW + 5, "limit": 2, "filter": "t", "ignore_case": True},
    {"filter": "n>0", "within": "level=warn", "limit": 2},
]
LOG = [
    "2027-01-02T10:00:00,5+01:00 [WARN] a\n\tat b\nCaused by: c",
    "<13>Jan  2 10:00:00 host app: x\nI0102 10:00:00.123456 1 a.go:1] y",
    "[02/Jan/27 10:00:00 +0100] z\r\n1798884000.5 w",
    '{"log":"a\\n","stream":"stderr","time":"2027-01-02T10:00:00Z","attrs":{"a":"b"}}\n2027-01-02T10:00:00Z stdout P c',
    '{"ts":1798884000,"level":30,"a":{"b":[1,{"c":null}]},"trace_id":"0af7651916cd43dd8448eb211c80319c"}\nts=1 a="b c"',
]
EXPOSED = [
    '# HELP m A \\n b\n# TYPE m histogram\nm_bucket{le="1",job="x",exported_job="\\"é"} 1\nm_count NaN 1700000000000\n',
    '# TYPE c counter\n# UNIT c s\nc_total{a="1"} 1 17.5 # {trace_id="0af7651916cd43dd8448eb211c80319c"} 1 2\n# EOF\n',
    '# TYPE "a.b" gauge\n{"a.b","k.k"="v",} +Inf\n# EOF',
]


def remote_writes() -> list[bytes]:
    ms = targets.NOW // 10**6
    labels = {"__name__": "m_total", "instance": "i", "job": "j", "zone": "é"}
    histograms = [
        remote_write.histogram(ms, 7, 1.5, 3, {-1: 1, 4: 2}, {0: 1}, zero=3, hint=1),
        remote_write.histogram(ms, 1.5, 1.5, -53, {1: 1.5}, bounds=(1, 2), start_ms=5),
        remote_write.histogram(ms, 1.5, 1.5, 0, {1: 1.25}, {2: 0.25}, hint=3),
    ]
    exemplars = [(ms, 1.0, {"span_id": "0af7651916cd43dd", "a": "b"})]
    all_series = [
        remote_write.Series(labels, [(ms, 1.0, 5), (ms, remote_write.STALE)], metadata=("counter", "Help.", "s")),
        remote_write.Series(labels, exemplars=exemplars),
        *(remote_write.Series({"b": "1", "a": "2"}, histograms=[one]) for one in histograms),
    ]
    requests = [all_series, *([series] for series in all_series)]
    return [bytes([version - 1]) + remote_write.encoded(version, one) for one in requests for version in (1, 2)]


@cache
def seeds() -> dict[str, list[bytes]]:
    rng, wire, texts, outlines = random.Random(1), [], [], [make_patch(b"base of the patch", b"patched base")]
    for signal in list(Signal) * 60:
        request = wild_request(signal.name, rng)
        if len(payload := request.SerializeToString()) < 1500:
            lead = bytes([signal])
            wire += lead + payload, lead + freakish(payload, REQUESTS[signal.name].DESCRIPTOR, rng, break_text=True)
            texts.append(lead + MessageToJson(request, indent=None).encode())
            outlines.append(lead + batch_rows_of([(0, Batch(signal, payload))])[0][0].outline)
    metadata = {"trace_id": "0af7651916cd43dd8448eb211c80319c", "level": "warn"}
    streams = [({"job": 'a"é', "host": "h"}, [(targets.NOW, line, metadata) for line in targets.LINES])]
    origin = Origin("n", "s", "", "1", (Gap("down", 1, 2),))
    frame = b"".join(frames.encode_batch(Batch(Signal.logs, wire[0][1:], b"patch", origin, 1), 0))
    store = targets.small_store()[0]
    documents = [store.folder / "checkpoint.json", *store.folder.glob("segments/*/manifest.json")]
    page = json.loads(targets.perform(store, "query", {"limit": 1, "filter": "n=*"}))["next_page"]
    return {
        "protobuf": wire,
        "custody": wire,
        "outlines": outlines,
        "pages": [b"\4\x03\x05\x3a\0" + b"\2\0\0\0ab" * 2 + b"\1"],
        "otlp_json": texts,
        "pushes": [b"\1" + written.as_json(streams), b"\0" + written.as_plain_protobuf(streams)],
        "http": HTTP_SEEDS,
        "syslog": SYSLOG_SEEDS,
        "bulk": BULK_SEEDS,
        "remote_write": remote_writes(),
        "scrapes": [bytes([kind]) + text.encode() for kind in range(4) for text in EXPOSED],
        "lines": [bytes([style]) + text.encode() for style in range(4) for text in LOG],
        "formatted": FORMATTED_SEEDS,
        "reading": READING_SEEDS,
        "files": FILE_SEEDS,
        "labels": [text.encode() for text in (*targets.LINES, *LOG)],
        "journal_frames": [frame + frames.encode_sync_point(2, 1, len(frame))],
        "manifests": [
            bytes([kind]) + json.dumps(json.loads(path.read_text())["content"]).encode()
            for kind, path in zip((2, 1), documents, strict=True)
        ],
        "extractions": EXTRACTION_SEEDS,
        "templates": TEMPLATE_SEEDS,
        "filters": [b"\1" + text.encode() for text in FILTERS],
        "filter_grammar": [rng.randbytes(8) for _ in range(40)],
        "escapes": [2 * rb'{"a":{"b.c":"\ud83d\ude00\/\u00e9\n"}}'],
        "requests": [bytes([kind]) + json.dumps(request).encode() for kind, request in enumerate(REQUESTS_JSON)],
        "logql": [text.encode() for text in LOGQL_SEEDS],
        "promql": [bytes([kind]) + query.encode() for kind, query in enumerate(PROMQL_SEEDS)],
        "promql_grammar": [rng.randbytes(16) for _ in range(40)],
        "traceql": TRACEQL_SEEDS,
        "traceql_grammar": [rng.randbytes(4) for _ in range(40)],
        "stages": [text.encode() for text in STAGE_SEEDS],
        "go_templates": [text.encode() for text in GO_TEMPLATE_SEEDS],
        "page_tokens": [b"\1" + page.encode()],
    }
