"""The calls of Prometheus's HTTP API that read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.release import VERSION
from ripstop.promql import browsing, queries
from ripstop.promql.parameters import Browsing, Exemplars, InstantQuery, LabelValues, Metadata, NoParameters, RangeQuery
from ripstop.promql.replies import Reply

ROOT = "/api/v1/"
PROMETHEUS_VERSION = "3.14.0"  # whose PromQL and API these are; clients choose by it which calls to make


class Call(NamedTuple):
    summary: str
    parameters: type[Struct]
    answer: Callable[[Snapshot, Any], Reply]


def _build_info(*_: object) -> Reply:
    unknown = dict.fromkeys(("branch", "buildUser", "buildDate", "goVersion"), "")
    return Reply("success", {"version": PROMETHEUS_VERSION, "revision": f"ripstop-{VERSION}", **unknown})


CALLS = {
    "query": Call("Evaluate PromQL at one time", InstantQuery, queries.query),
    "query_range": Call("Evaluate PromQL at each step", RangeQuery, queries.query),
    "query_exemplars": Call("Find the exemplars of a query's series", Exemplars, browsing.exemplars),
    "series": Call("List series", Browsing, browsing.series),
    "labels": Call("List the names of labels", Browsing, browsing.labels),
    "label/{name}/values": Call("List a label's values", LabelValues, browsing.label_values),
    "metadata": Call("List metrics' types, units and help", Metadata, browsing.metadata),
    "status/buildinfo": Call("Say which Prometheus this answers as", NoParameters, _build_info),
    "rules": Call("List rules, of which there are none", NoParameters, lambda *_: Reply("success", {"groups": []})),
    "alerts": Call("List alerts, of which there are none", NoParameters, lambda *_: Reply("success", {"alerts": []})),
}
