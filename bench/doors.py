"""Time the same lines through each door, beside VictoriaLogs: CPU a line, sealing included."""

import argparse
import gzip
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from bench import pushes
from bench.peers import time_ingest
from bench.shapes import Question
from bench.stores import PROTOBUF, RIPSTOP, Ripstop, VictoriaLogs
from bench.workload import Batch, workload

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


# How each is written, its headers, and whether it is Loki's.
DOORS = {
    "OTLP protobuf": (lambda batch: batch.payload, PROTOBUF, False),
    "OTLP protobuf, gzip": (
        lambda batch: gzip.compress(batch.payload, 6),
        PROTOBUF | {"Content-Encoding": "gzip"},
        False,
    ),
    "OTLP JSON": (otlp_json, JSON, False),
    "Loki protobuf": (lambda batch: pushes.as_protobuf(streams_of(batch)), PROTOBUF, True),
    "Loki JSON": (lambda batch: pushes.as_json(streams_of(batch)), JSON, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--victorialogs", metavar="PROGRAM")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=1_000_000)
    arguments = parser.parse_args()
    batches = list(workload("text", arguments.corpus, arguments.lines, time.time_ns() - 3600 * 10**9, 1))
    for door, (write, headers, is_loki) in DOORS.items():
        payloads, cells = list(map(write, batches)), []
        for kind, program in ((Ripstop, RIPSTOP), (VictoriaLogs, arguments.victorialogs))[
            : 1 + bool(arguments.victorialogs)
        ]:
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
