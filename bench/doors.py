"""Time the same lines through each door, beside VictoriaLogs: CPU a line, sealing included."""

import argparse
import gzip
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import grpc
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from bench.peers import time_ingest
from bench.rivals import VictoriaLogs
from bench.shapes import Question
from bench.stores import PROTOBUF, RIPSTOP, Ripstop, Server, free_port
from bench.workload import Batch, workload
from testkit import pushes

JSON = {"Content-Type": "application/json"}


def streams_of(batch: Batch) -> list[pushes.Stream]:
    first = batch.lines[0]
    labels = {"host": first.host, "service_name": first.event.service}
    labels |= {key.replace(".", "_"): str(value) for key, value in first.event.attributes.items()}
    return [(labels, [(line.time_ns, line.event.body) for line in batch.lines])]


def otlp_json(batch: Batch) -> bytes:
    """The text workload has no ids, which this writer would put in base64."""
    written = MessageToJson(ExportLogsServiceRequest.FromString(batch.payload), use_integers_for_enums=True)
    return json.dumps(json.loads(written), separators=(",", ":")).encode()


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


class Door(NamedTuple):
    write: Callable[[Batch], bytes]
    headers: dict[str, str] = PROTOBUF
    is_loki: bool = False
    stores: tuple[type[Server], ...] = (Ripstop, VictoriaLogs)


DOORS = {
    "OTLP protobuf": Door(lambda batch: batch.payload),
    "OTLP over gRPC": Door(lambda batch: batch.payload, stores=(RipstopOverGrpc,)),
    "OTLP protobuf, gzip": Door(lambda batch: gzip.compress(batch.payload, 6), PROTOBUF | {"Content-Encoding": "gzip"}),
    "OTLP JSON": Door(otlp_json, JSON),
    "Loki protobuf": Door(lambda batch: pushes.as_protobuf(streams_of(batch)), is_loki=True),
    "Loki JSON": Door(lambda batch: pushes.as_json(streams_of(batch)), JSON, is_loki=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--victorialogs", metavar="PROGRAM")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--workload", choices=["text", "tiny"], default="text")
    arguments = parser.parse_args()
    batches = list(workload(arguments.workload, arguments.corpus, arguments.lines, time.time_ns() - 3600 * 10**9, 1))
    for door, (write, headers, is_loki, stores) in DOORS.items():
        payloads, cells = list(map(write, batches)), []
        for kind in stores:
            if not (program := arguments.victorialogs if kind is VictoriaLogs else RIPSTOP):
                continue
            with tempfile.TemporaryDirectory() as folder, closing(kind(program, Path(folder, "data"))) as server:
                server.ingest_headers, server.ingest_path = headers, server.push_path if is_loki else server.ingest_path
                try:
                    cpu = time_ingest(server, payloads, arguments.lines, 8)["ingest CPU us/line"]
                except RuntimeError as refusal:
                    cells.append(str(refusal)[:120])
                    continue
                server.reconnect()
                question = Question(to_ns=2**62)
                (stored,) = server.read(question, server.ask(question)).values()
                cells.append(f"{server.name} {cpu:.2f} us a line, {stored} stored")
        print(f"{door:20}", "; ".join(cells), flush=True)


if __name__ == "__main__":
    main()
