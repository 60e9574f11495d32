"""The calls that run a query, for lines or for numbers."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import SECOND, TIME_END
from ripstop.errors import BadInput
from ripstop.limits import PAGE_BYTES_MAX, PAGE_ROWS_MAX
from ripstop.loki.evaluation import Evaluation, search_logs
from ripstop.loki.expressions import Metric, expression_of, logs_in
from ripstop.loki.labels import writer_for
from ripstop.loki.matrix import Matrix
from ripstop.loki.parameters import Parameters
from ripstop.loki.pipeline import Logs
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer, CaveatTracker
from ripstop.query.around import find_tail
from ripstop.query.caller import CALLER
from ripstop.query.rows import find_page

Reply = dict[str, Any]
NAMED_NUMBERS = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}


def warnings_of(answers: Sequence[Answer]) -> Reply:
    """Grafana shows these, and nothing else that Loki would not send."""
    notes = list(dict.fromkeys(note for answer in answers for note in answer.caveats()))
    return {"warnings": notes} if notes else {}


def success(data: object, answers: Sequence[Answer]) -> Reply:
    return {"status": "success", **warnings_of(answers), "data": data}


def query_range(snapshot: Snapshot, asked: Parameters) -> Reply:
    if not isinstance(expression := expression_of(asked.query), Logs):
        return _numbers(snapshot, expression, asked.times(), False)
    answer = find_lines(snapshot, expression, asked, asked.lines())
    flags = {"encodingFlags": ["categorize-labels"]} if asked.categorised else {}  # Grafana needs it before the result
    result = streams_of(answer, expression, asked.categorised)
    return success({"resultType": "streams", **flags, "result": result, "stats": _stats([answer])}, [answer])


def query(snapshot: Snapshot, asked: Parameters) -> Reply:
    if isinstance(expression := expression_of(asked.query), Logs):
        raise BadInput("a query for log lines needs a range of time; use query_range")
    return _numbers(snapshot, expression, range(time := asked.instant(), time + 1), True)


def tail(
    snapshot: Snapshot, asked: Parameters, after: int | None, told: CaveatTracker | None = None
) -> tuple[Reply | None, int]:
    """Return a message if there is anything to say, and what the next follows. The first has the latest lines."""
    logs = logs_in(asked.query)
    if after is None:
        latest = msgspec.structs.replace(asked, start=str(asked.window()[0]), end=str(TIME_END // 2 - 1), direction="")
        answer = find_lines(snapshot, logs, latest, asked.lines())
        answer.rows.reverse()
    else:
        answer = find_tail(snapshot, Signal.logs, logs.filter, after, PAGE_ROWS_MAX)
    message: Reply = {"streams": streams_of(answer, logs, False)}
    if news := (told or CaveatTracker()).news(answer):
        message["warnings"] = news
    if answer.missed:
        oldest = msgspec.json.decode(answer.rows[0])["id"].partition("-")[0]
        message["dropped_entries"] = [{"timestamp": oldest, "labels": {"lines": str(answer.missed)}}]
    return message if answer.rows or len(message) > 1 else None, answer.evidence.snapshot


def find_lines(snapshot: Snapshot, logs: Logs, asked: Parameters, limit: int) -> Answer:
    search = search_logs(snapshot, logs.filter, *asked.window())
    answer = find_page(search, asked.direction.lower() != "forward", limit, None, lambda _: "more")
    if answer.next_page and len(answer.rows) < limit:
        answer.warnings.append(f"only {len(answer.rows)} lines fit in one answer")
    return answer


def streams_of(answer: Answer, logs: Logs, categorised: bool) -> Raw:
    size = sum(map(len, answer.rows))
    room = min(size * (2 + 8 * len(logs.stages)) + 2**20, 2 * PAGE_BYTES_MAX)  # labels can outgrow their lines
    CALLER.get().reserve(2 * room - size)
    streams, count = writer_for(logs.stages).streams(answer.rows, categorised, room)
    if count < len(answer.rows):
        answer.warnings.append(f"only {count} lines fit in one answer, with their labels")
    return Raw(streams)


def _numbers(snapshot: Snapshot, metric: Metric, times: range, instant: bool) -> Reply:
    evaluation = Evaluation(snapshot, times)
    matrix = evaluation.of(metric)
    series = _samples(matrix, times)
    if instant and matrix.is_scalar:
        kind, result = "scalar", msgspec.json.decode(series[0][1])[0]
    elif instant:
        kind, result = "vector", [{"metric": labels, "value": Raw(samples[1:-1])} for labels, samples in series]
    else:
        kind, result = "matrix", [{"metric": labels, "values": Raw(samples)} for labels, samples in series]
    return success({"resultType": kind, "result": result, "stats": _stats(evaluation.answers)}, evaluation.answers)


def _samples(matrix: Matrix, times: range) -> list[tuple[dict[str, str], bytes]]:
    seconds, series = [time // 10**6 / 1000 if time % SECOND else time // SECOND for time in times], []
    for place in sorted(np.flatnonzero(matrix.present.any(axis=1)).tolist(), key=matrix.labels.__getitem__):
        (present,) = matrix.present[place].nonzero()
        texts = (repr(value).removesuffix(".0") for value in matrix.values[place].take(present).tolist())
        samples = [
            (seconds[at], NAMED_NUMBERS.get(text, text)) for at, text in zip(present.tolist(), texts, strict=True)
        ]
        series.append((dict(matrix.labels[place]), msgspec.json.encode(samples)))
    return series


def _stats(answers: Sequence[Answer]) -> Reply:
    summary = {
        "totalBytesProcessed": sum(answer.stats.bytes_read for answer in answers),
        "totalLinesProcessed": sum(answer.stats.rows_examined for answer in answers),
        "totalEntriesReturned": sum(len(answer.rows) for answer in answers),
        "execTime": sum(answer.stats.elapsed_ms for answer in answers) / 1e3,
    }
    return {"summary": summary}
