"""The stores that Ripstop is measured beside, each driven as its users would drive it."""

import json
import time
from pathlib import Path
from urllib.parse import urlencode

from bench.shapes import Counts, Question, Rows, row
from bench.stores import Server, parse_time
from bench.workload import Line


def format_time(ns: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ns // 10**9)) + f".{ns % 10**9:09d}Z"


class Victoria(Server):
    health_path = "/health"

    def arguments(self) -> list[str]:
        return [f"-storageDataPath={self.data}", f"-httpListenAddr=127.0.0.1:{self.port}"]

    def flush(self) -> None:
        self.call("GET", "/internal/force_flush")

    def settle(self) -> None:
        time.sleep(6)  # it writes its in-memory parts to disk after five seconds
        super().settle()


class VictoriaMetrics(Victoria):
    name, ingest_path = "victoriametrics", "/opentelemetry/v1/metrics"


class VictoriaLogs(Victoria):
    name, ingest_path = "victorialogs", "/insert/opentelemetry/v1/logs"
    push_path = "/insert/loki/api/v1/push?disable_message_parsing=1"

    def ask(self, question: Question) -> bytes:
        window = {"start": format_time(question.from_ns), "end": format_time(question.to_ns)}
        if question.limit:
            request = {"query": question.filter.logsql, "limit": question.limit}
        else:
            keys = ([f"_time:{question.step_s}s"] if question.step_s else []) + (
                [self._field(question)] if question.by else []
            )
            request = {"query": f"{question.filter.logsql} | stats by ({', '.join(keys)}) count() n"}
        return self.call("GET", "/select/logsql/query?" + urlencode({**request, **window}))

    def read(self, question: Question, content: bytes) -> Rows | Counts:
        rows = [json.loads(line) for line in content.splitlines()]
        if question.limit:
            return sorted(map(self._row, rows), reverse=True)
        counts: Counts = {}
        for r in rows:
            key: tuple[str | int, ...] = (parse_time(r["_time"]) // 10**9,) if question.step_s else ()
            if question.by:
                key = (*key, r[self._field(question)].replace("Unspecified", "unknown").lower())
            if int(r["n"]):
                counts[key] = int(r["n"])
        return counts

    @staticmethod
    def _row(fields: dict[str, str]) -> tuple:
        time_ns, body, level = (
            parse_time(fields["_time"]),
            fields["_msg"],
            fields.pop("severity").replace("Unspecified", ""),
        )
        host, service, trace_id = fields.pop("host.name"), fields.pop("service.name"), fields.pop("trace_id", "")
        attributes = {key: value for key, value in fields.items() if key[0] != "_" and key != "os.type"}
        return row(time_ns, body, host, service, level, trace_id, attributes)

    @staticmethod
    def _field(question: Question) -> str:
        return {"service": "service.name", "level": "severity"}.get(question.by, question.by)


class ClickHouse:
    """Embedded ClickHouse with skip indexes. It takes no OTLP, so only its queries are timed."""

    name = "clickhouse"
    TABLE = """CREATE TABLE logs (
        t Int64 CODEC(Delta, ZSTD(1)), host LowCardinality(String), service LowCardinality(String),
        level LowCardinality(String), body String CODEC(ZSTD(1)), trace_id String CODEC(ZSTD(1)),
        attributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
        INDEX by_text body TYPE ngrambf_v1(4, 16384, 2, 0) GRANULARITY 1,
        INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1,
        INDEX by_value mapValues(attributes) TYPE bloom_filter(0.01) GRANULARITY 1
    ) ENGINE = MergeTree ORDER BY (intDiv(t, 300000000000), service, t)"""

    def __init__(self, data: Path, lines: list[Line]) -> None:
        from chdb.session import Session

        rows = data.with_suffix(".jsonl")
        with rows.open("w") as file:
            for time_ns, host, (service, severity, body, attributes, trace_id) in lines:
                texts = {key: str(value) for key, value in attributes.items()}
                print(json.dumps([time_ns, host, service, severity, body, trace_id.hex(), texts]), file=file)
        self.session = Session(str(data))
        self.session.query(self.TABLE)
        self.session.query(f"INSERT INTO logs FROM INFILE '{rows}' FORMAT JSONCompactEachRow")
        self.session.query("OPTIMIZE TABLE logs FINAL")
        rows.unlink()

    def ask(self, question: Question) -> bytes:
        source = f"FROM logs WHERE t >= {question.from_ns} AND t < {question.to_ns} AND {question.filter.sql}"
        if question.limit:
            columns = "t, body, host, service, level, trace_id, attributes"
            sql = f"SELECT {columns} {source} ORDER BY t DESC LIMIT {question.limit}"
        else:
            column = question.by if question.by in ("service", "level") else f"attributes['{question.by}']"
            keys = [f"intDiv(t, {question.step_s * 10**9}) * {question.step_s}"] * bool(question.step_s) + [
                column
            ] * bool(question.by)
            sql = f"SELECT {', '.join([*keys, 'count()'])} {source} GROUP BY ALL"
        settings = "SETTINGS use_query_condition_cache = 0, output_format_json_quote_64bit_integers = 0"
        return self.session.query(f"{sql} {settings}", "JSONCompactEachRow").bytes()

    def read(self, question: Question, content: bytes) -> Rows | Counts:
        rows = [json.loads(line) for line in content.splitlines()]
        if question.limit:
            return [row(*fields) for fields in rows]
        return {tuple(k.lower() or "unknown" if isinstance(k, str) else k for k in key): n for *key, n in rows if n}

    def close(self) -> None:
        self.session.close()
