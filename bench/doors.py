"""Time the same lines through each door, beside VictoriaLogs: CPU a line, sealing included."""

import argparse
import gzip
import json
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import grpc
import msgspec
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from bench.peers import time_ingest
from bench.rivals import VictoriaLogs, format_time
from bench.shapes import Question
from bench.stores import NDJSON, PROTOBUF, RIPSTOP, Ripstop, Server, free_port
from bench.workload import Batch, workload
from testkit import pushes

JSON = {"Content-Type": "application/json"}
PRIORITIES = {"FATAL": 10, "ERROR": 11, "WARN": 12}  # of the facility `user`. Any other line is informational.
DATAGRAMS_AT_ONCE, DATAGRAM_PAUSE_S = 25, 0.005  # from each of eight senders, so at most 40,000 a second


def streams_of(batch: Batch) -> list[pushes.Stream]:
    first = batch.lines[0]
    labels = {"host": first.host, "service_name": first.event.service}
    labels |= {key.replace(".", "_"): str(value) for key, value in first.event.attributes.items()}
    return [(labels, [(line.time_ns, line.event.body) for line in batch.lines])]


def otlp_json(batch: Batch) -> bytes:
    """The text workload has no ids, which this writer would put in base64."""
    written = MessageToJson(ExportLogsServiceRequest.FromString(batch.payload), use_integers_for_enums=True)
    return json.dumps(json.loads(written), separators=(",", ":")).encode()


def as_line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def json_lines(batch: Batch) -> bytes:
    return b"".join(
        as_line(
            {"time": format_time(time_ns), "host": host, "service": event.service, "message": event.body}
            | event.attributes
        )
        for time_ns, host, event in batch.lines
    )


def bulk_request(batch: Batch) -> bytes:
    """Write the documents that Filebeat does, without its metadata of hosts and clouds."""
    action = as_line({"create": {"_index": "filebeat-8.19.0"}})
    parts = []
    offset = 0
    for time_ns, host, event in batch.lines:
        document = {
            "@timestamp": format_time(time_ns)[:23] + "Z",
            "message": event.body,
            "log": {"offset": offset},
            "input": {"type": "filestream"},
            "ecs": {"version": "8.0.0"},
            "host": {"name": host},
            "service": {"name": event.service},
            "agent": {"name": host, "type": "filebeat", "version": "8.19.0"},
        }
        parts += action, as_line(document | event.attributes)
        offset += len(event.body) + 1
    return b"".join(parts)


def syslog_messages(batch: Batch) -> bytes:
    return "".join(
        f"<{PRIORITIES.get(event.severity, 14)}>1 {format_time(time_ns)[:26]}Z {host} {event.service} 1234 - - "
        f"{event.body}\n"
        for time_ns, host, event in batch.lines
    ).encode()


class RipstopOverGrpc(Ripstop):
    def __init__(self, program: str, data: Path) -> None:
        self._address = f"127.0.0.1:{free_port()}"
        super().__init__(program, data, "--grpc-listen", self._address)

    def connect_to_send(self) -> Callable[[bytes], bytes]:
        channel = grpc.insecure_channel(self._address, [("grpc.use_local_subchannel_pool", 1)])
        return channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")

    def deliver(self, connection: Callable[[bytes], bytes], payload: bytes) -> float:
        began = time.perf_counter()
        connection(payload)
        return time.perf_counter() - began


class OverSyslog(Server):
    """A store that is sent syslog. A payload is a Batch's messages, one to a line."""

    syslog_flag: str
    over_udp = False

    def __init__(self, program: str, data: Path) -> None:
        self._address = "127.0.0.1", free_port()
        super().__init__(program, data, f"{self.syslog_flag}=127.0.0.1:{self._address[1]}")

    def connect_to_send(self) -> socket.socket:
        connection = socket.socket(type=socket.SOCK_DGRAM if self.over_udp else socket.SOCK_STREAM)
        connection.connect(self._address)
        return connection

    def deliver(self, connection: socket.socket, payload: bytes) -> float:
        if not self.over_udp:
            connection.sendall(payload)
            return 0
        datagrams = payload.splitlines()
        for start in range(0, len(datagrams), DATAGRAMS_AT_ONCE):
            for datagram in datagrams[start : start + DATAGRAMS_AT_ONCE]:
                connection.send(datagram)
            time.sleep(DATAGRAM_PAUSE_S)
        return 0

    def flush(self) -> None:
        Server.settle(self)  # nothing else says that all has been read
        self.reconnect()
        super().flush()


class RipstopOverTcp(OverSyslog, Ripstop):
    syslog_flag = "--syslog"


class RipstopOverUdp(RipstopOverTcp):
    over_udp = True


class VictoriaLogsOverTcp(OverSyslog, VictoriaLogs):
    syslog_flag = "-syslog.listenAddr.tcp"


class VictoriaLogsOverUdp(OverSyslog, VictoriaLogs):
    syslog_flag = "-syslog.listenAddr.udp"
    over_udp = True


class Door(NamedTuple):
    write: Callable[[Batch], bytes]
    headers: dict[str, str] = PROTOBUF
    paths: tuple[str, ...] = (Ripstop.ingest_path, VictoriaLogs.ingest_path)
    stores: tuple[type[Server], ...] = (Ripstop, VictoriaLogs)


PUSH_PATHS = Ripstop.push_path, VictoriaLogs.push_path
LINES_PATHS = "/v1/lines", "/insert/jsonline?_msg_field=message&_time_field=time&_stream_fields=host,service"
BULK_PATHS = (
    "/elasticsearch/_bulk",
    "/insert/elasticsearch/_bulk?_msg_field=message&_time_field=@timestamp&_stream_fields=host.name,service.name",
)
DOORS = {
    "OTLP protobuf": Door(lambda batch: batch.payload),
    "OTLP over gRPC": Door(lambda batch: batch.payload, stores=(RipstopOverGrpc,)),
    "OTLP protobuf, gzip": Door(lambda batch: gzip.compress(batch.payload, 6), PROTOBUF | {"Content-Encoding": "gzip"}),
    "OTLP JSON": Door(otlp_json, JSON, stores=(Ripstop,)),
    "Loki protobuf": Door(lambda batch: pushes.as_protobuf(streams_of(batch)), paths=PUSH_PATHS),
    "Loki JSON": Door(lambda batch: pushes.as_json(streams_of(batch)), JSON, PUSH_PATHS),
    "JSON lines": Door(json_lines, NDJSON, LINES_PATHS),
    "Bulk": Door(bulk_request, NDJSON, BULK_PATHS),
    "Syslog over TCP": Door(syslog_messages, stores=(RipstopOverTcp, VictoriaLogsOverTcp)),
    "Syslog over UDP": Door(syslog_messages, stores=(RipstopOverUdp, VictoriaLogsOverUdp)),
}


def measure(server: Server, payloads: list[bytes], lines: int) -> tuple[float, int]:
    """Return the CPU microseconds a line, and how many lines were stored."""
    cpu_us = time_ingest(server, payloads, lines, 8)["ingest CPU us/line"]
    server.reconnect()
    question = Question(to_ns=2**62)
    return cpu_us, sum(server.read(question, server.ask(question)).values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doors", nargs="*", help="the starts of their names, such as Loki; all, if none is named")
    parser.add_argument("--victorialogs", metavar="PROGRAM")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--workload", choices=["text", "app", "tiny"], default="text")
    arguments = parser.parse_args()
    lines = arguments.lines
    batches = list(workload(arguments.workload, arguments.corpus, lines, time.time_ns() - 3600 * 10**9, 1))
    is_complete = True
    for name, door in DOORS.items():
        if not name.startswith(tuple(arguments.doors) or ""):
            continue
        payloads = list(map(door.write, batches))
        cells = []
        costs = []
        for kind, path, program in zip(door.stores, door.paths, (RIPSTOP, arguments.victorialogs), strict=False):
            if not program:
                continue
            with tempfile.TemporaryDirectory() as folder, closing(kind(program, Path(folder, "data"))) as server:
                server.ingest_headers = door.headers
                server.ingest_path = path
                cpu_us, stored = measure(server, payloads, lines)
            is_complete &= stored == lines or program != RIPSTOP  # a peer may drop datagrams
            costs.append(cpu_us)
            cells.append(f"{kind.name} {cpu_us:.2f} us a line, {stored} of {lines} stored")
        if len(costs) == 2:
            cells.append(f"ratio {costs[0] / costs[1]:.2f}")
        print(f"{name:20}", "; ".join(cells), flush=True)
    return 0 if is_complete else 1


if __name__ == "__main__":
    raise SystemExit(main())
