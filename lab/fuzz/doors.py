"""The fuzzer's targets for HTTP, and for the doors that take syslog and Elasticsearch's documents."""

import json
import re

from lab.fuzz.checks import NOW, SIZE_MAX, must_admit, tight
from ripstop import kernels
from ripstop.otlp.batch import Signal
from ripstop.server.http.parser import RequestParser

MESSAGES = [
    b'<165>1 2027-01-02T10:00:00.5+01:00 db app 42 ID47 [a@1 b="c\\"\\]" d=""][e] \xef\xbb\xbf{"level":"warn"}\n',
    b"<13>Jan  2 10:00:00 db cron[7]: user=al\r\n\tat Main.run\n<14>from Python\0",
    b"19 <13>1 - - - - - - a5 plain",
    b"<189>52: r1: *Jan  2 2027 10:00:00.123 UTC: %SYS-5-X: y\n<13>2027-01-02 10:00:00Z fw : %ASA-6-1: z",
]
SYSLOG_SEEDS = [bytes([read_bytes]) + message for read_bytes in (0, 7, 255) for message in MESSAGES]
BULK_SEEDS = [
    b'\1{"create":{"_index":"a-1.2"}}\n{"@timestamp":"2027-01-02T10:00:00Z","message":" a=1","host":{"ip":[1]}}',
    b'\1{"index":{}}\n{"ts":1798884000,"app":"\\u00e9"}\n{"delete":{}}\r\n\n{"update":{}}\n{}\n',
    b'\0{"priority":"err","log":"x","a":{"b":[{"c":null}]},"level":"warn","time":1798884000,"service.name":"s"}',
]
HTTP_SEEDS = [
    b"\2" + b"".join(b"POST /a HTTP/1.1\r\nContent-Length: %d\r\nA: 1\r\n\r\n%b" % (n, b"x" * n) for n in (1, 12, 0)),
    b"\7POST /v1/logs?a=%C3%A9 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nabGET http://a/b HTTP/1.0\r\n\r\n",
    b"\0PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nab\r\n0\r\nTrailer: 1\r\n\r\n",
    b"\3POST / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nA: 1\r\nA: 2\r\nContent-Length: 1\r\n\r\na",
    b"\1GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x89\0CONNECT a:1 HTTP/1.1\r\n\r\n",
]


def requests_in(reads: list[bytes]) -> list[tuple[str, str, dict[str, str], bytes]]:
    """Return the requests that are whole and sound."""
    parser = RequestParser(None)
    taken = []
    for read in reads:
        left = memoryview(read)
        while left and not parser.has_ended:
            left = parser.parse(left)
            while parser.is_ahead():
                taken.append(parser.requests.popleft())
    sound = [request for request in taken if not request.fault]
    for request in sound:
        request.query()
        is_sized = "content-length" in request.headers and not request.is_upgraded
        assert not is_sized or request.body_size == request.announced_size
    return [(request.method, request.path, request.headers, b"".join(request.body_parts)) for request in sound]


def http(data: bytes) -> None:
    """The requests are the same wherever the reads end."""
    size = data[0] + 1
    stream = data[1:]
    requests = requests_in([stream])
    assert requests_in([stream[start : start + size] for start in range(0, len(stream), size)]) == requests
    assert requests_in(re.split(b"(?=POST)", stream)) == requests  # so that heads can be taken as repeated


def records_in(payload: bytes) -> int:
    return must_admit(Signal.logs, payload).records


def written_in_reads_of(size: int, stream: bytes) -> bytes:
    writer = kernels.SyslogWriter(kernels.TimeParser(None, None))
    sender = kernels.SyslogSender(b"::1", b"here")
    held = b""
    for start in range(0, len(stream), size):
        held += stream[start : start + size]
        held = held[writer.put_stream(sender, tight(held), NOW, False, False) :]
    assert writer.put_stream(sender, tight(held), NOW, True, True) == len(held)
    writer.put_datagram(sender, tight(stream), NOW)
    return writer.finish()


def syslog(data: bytes) -> None:
    """Syslog has no refusals, so anything must become valid records, and as many wherever the reads end."""
    in_pieces = written_in_reads_of(data[0] + 1, data[1:])
    assert records_in(in_pieces) == records_in(written_in_reads_of(len(data), data[1:]))


def bulk(data: bytes) -> None:
    """Each item that is said to be stored is a record."""
    reader = kernels.BulkReader(kernels.TimeParser(None, None), b"", b"index", SIZE_MAX if data[0] < 192 else data[0])
    payload = (reader.read if data[0] % 2 else reader.read_one)(tight(data[1:]))
    statuses = [outcome["status"] for item in json.loads(b"[%b]" % reader.items()) for outcome in item.values()]
    assert (statuses.count(201), statuses.count(400)) == (records_in(payload), reader.refused)
