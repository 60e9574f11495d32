"""The calls that say what there is to ask for: labels, their values, streams and fields."""

import re
from collections import defaultdict

import msgspec

from ripstop.catalog.snapshot import Snapshot
from ripstop.loki.evaluation import label_text, search_logs
from ripstop.loki.expressions import logs_in
from ripstop.loki.labels import LabelSet, LineBytes, field_for, label_name, writer_for
from ripstop.loki.parameters import Parameters
from ripstop.loki.queries import Reply, find_lines, success, warnings_of
from ripstop.protocol.answer import Answer
from ripstop.query.aggregate import Totals
from ripstop.query.browse import names_of, noted, values_of
from ripstop.query.evidence import conclude
from ripstop.query.fields import RESOURCE
from ripstop.query.search import Search
from ripstop.query.syntax import Either

PARSERS = "json", "logfmt"
FIELD_TYPES = {"boolean": "true|false", "int": r"-?\d+", "float": r"-?[\d.]+(e[-+]?\d+)?"}
FIELD_TYPES |= {
    "duration": r"(\d[\d.]*(h|m|s|ms|[uµ]s|ns))+",
    "bytes": r"(?i)[\d.]+ ?([kmgtp]i?)?b",
    "string": "(?s).*",
}


def _search(snapshot: Snapshot, asked: Parameters) -> Search:
    filters = tuple(logs_in(query).filter for query in asked.matches or [asked.query])
    return search_logs(snapshot, filters[0] if len(filters) == 1 else Either(filters), *asked.window())


def labels(snapshot: Snapshot, asked: Parameters) -> Reply:
    names, note = names_of(search := _search(snapshot, asked), [RESOURCE])
    found = {"service_name", *(label_name(name) for name, place in names if place == RESOURCE)} - {""}
    return success(sorted(found), [noted(search, [], note)])


def label_values(snapshot: Snapshot, asked: Parameters) -> Reply:
    values, note = values_of(search := _search(snapshot, asked), field_for(asked.name))
    return success(sorted({label_text(value) for value, _ in values}), [noted(search, [], note)])


def series(snapshot: Snapshot, asked: Parameters) -> Reply:
    values, note = values_of(search := _search(snapshot, asked), LabelSet(stream_only=True))
    found = {tuple(sorted(msgspec.json.decode(label_text(value)).items())) for value, _ in values}
    return success(list(map(dict, sorted(found))), [noted(search, [], note)])


def index_stats(snapshot: Snapshot, asked: Parameters) -> Reply:
    search = _search(snapshot, asked)
    (totals := Totals(search, [LabelSet(stream_only=True)], None, total_of=LineBytes())).run()
    size = sum(result["value"] for result in totals.results().values())
    found = {"streams": len(totals.groups.counts), "chunks": search.stats.sources_read, "bytes": int(size)}
    return found | {"entries": sum(totals.groups.counts)} | warnings_of([conclude(search, [], search.window, None)])


def detected_fields(snapshot: Snapshot, asked: Parameters) -> Reply:
    found, answer = _sample(snapshot, asked)
    fields = [
        {
            "label": name,
            "type": next(type for type, form in FIELD_TYPES.items() if all(re.fullmatch(form, one) for one in values)),
            "cardinality": len(values),
            "parsers": sorted(set(values.values()) - {""}) or None,
        }
        for name, values in sorted(found.items())
    ]
    return {"fields": fields[: asked.limit]} | warnings_of([answer])


def detected_field_values(snapshot: Snapshot, asked: Parameters) -> Reply:
    found, answer = _sample(snapshot, asked)
    return {"values": sorted(found.get(asked.name, ()))[: asked.limit]} | warnings_of([answer])


def _sample(snapshot: Snapshot, asked: Parameters) -> tuple[dict[str, dict[str, str]], Answer]:
    """Return the labels of the newest lines that are not their streams': each value, with the parser that found it."""
    answer = find_lines(snapshot, logs_in(asked.query), asked, asked.line_limit)
    found, writers = defaultdict[str, dict[str, str]](dict), {one: writer_for((one,)) for one in PARSERS}
    plain = writer_for(())
    for row in answer.rows:
        stream, stored = (msgspec.json.decode(plain.label_set(row, only)) for only in (True, False))
        for parser in PARSERS:
            if "__error__" not in (parsed := msgspec.json.decode(writers[parser].label_set(row, False))):
                break
        for name in parsed.keys() - stream.keys():
            found[name][parsed[name]] = "" if name in stored else parser
    return found, answer
