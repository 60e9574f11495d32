"""The fuzzer's targets for the reading of lines: their times, levels and fields, and the joining of stack traces."""

import numpy as np
import pyarrow as pa

from lab.fuzz.checks import must_admit
from ripstop import kernels
from ripstop.collect.style import Style
from ripstop.otlp.batch import Signal
from ripstop.otlp.levels import level_column
from ripstop.otlp.write import request_of

WRITTEN_S = 1_800_000_000
STYLES = [
    Style(timezone="Europe/Berlin"),
    Style(timezone="Europe/Dublin", multiline=True),
    Style(time_format="%T%p%Z"),
    Style(time_format="%Z %j %y %I:%M.%f", multiline=True),
]
TEXTS = [
    '2026-10-25 02:55:00,5 CEST [config] ERROR no (user=al, k=abc=)\n2026-10-25 02:05:00 [alert] INFO a="b c"\n',
    'May  5 09:00:00 PM cron[7]: {"level":50}\nTue Jul 14 12:00:00 IST 2020 a\n05/29/26 3:58:21:127 p.m. GMT+8 b\n',
    "03/04/2026 10:00 Europe/Berlin D a\n13/04/2026 10:00 W b\n17/06/09 20:10:40 c\n[23:59:00 NZST] d\n",
    "@400000006a18a50a1dcd6500 a\n1234567890 2026-05-05 12:00:00 b\n2012-061T10:22:40 c\nE0304 10:20:30.7 1 d\n",
    'web-1  | {"date":"2026-05-05","time":"12:00:00","tz":"+02","ts":1.78e9}\n',
    '{"a":{"lvl":"E","traceId":"b7ad6b7169203331"},"instant":{"epochSecond":1780000000,"nanoOfSecond":5}}\n',
    '{"at":"2026-05-05T12:00:01Z"}\n{"at":"2026-05-05T12:00:02Z"}\n{"at":"2026-05-05T12:00:03\\u002B00"}\n',
    "trace-id=0af76519-16cd-43dd-8448-eb211c80319c t=1780000000 x\n\x1b[31mfail\x1b[0m: PHP Parse error: <3>\n",
    'Traceback (most recent call last):\n  File "a", line 1\nE: a\nb\n\nDuring handling of the above exception\n',
    "panic: no\n\ngoroutine 1 [running]:\nmain.f()\n\ta.go:1\n",
    "/a.js:1\nthrow e\n^\n\nError: a\nb\n    at f (a.js:1)\n}\n",
    "2027-03-04T10:20:30Z stderr F a.BException: c\n2027-03-04T10:20:30Z stdout F d\n"
    "2027-03-04T10:20:30Z stderr F \tat e(f)\n",
]
READING_SEEDS = [bytes([style]) + text.encode() for style in range(len(STYLES)) for text in TEXTS]


def reading(data: bytes) -> None:
    """Any text makes valid records, and a reader that goes on from what this one has settled reads it too."""
    style = STYLES[data[0] % len(STYLES)]
    text = np.frombuffer(data[1:], np.uint8).copy().data  # with no zero after it, to hide a read past the end
    settled: tuple[int, ...] = ()
    for _ in range(2):
        times = kernels.TimeParser(style.formats(), style.offsets())
        times.written = WRITTEN_S
        times.settled = settled
        reader = kernels.LineReader(times, style.multiline, kernels.LineFormat())
        records, done = reader.read(text, b"", 0, False, True, 2**24)
        assert done["used"] == len(text)
        batch = must_admit(Signal.logs, request_of({}, bytes(records)))
        assert not batch.patch or done["undecodable"] or b"{" in data  # JSON that repeats a key is left to be rewritten
        reader.ambiguous.decode()
        times.described()
        settled = times.settled
    level_column({"body": pa.array([data[1:]], pa.binary())}, 1).validate(full=True)
