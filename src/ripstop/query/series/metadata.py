"""A metric's type, help and unit, as Prometheus lists them."""

import json
from typing import NamedTuple

from ripstop.query.series.metrics import Metric, label_value
from ripstop.query.series.names import unit_suffixes
from ripstop.query.series.targets import TARGET_INFO

FAMILY_SUFFIXES = {
    "histogram": ("_bucket", "_sum", "_count"),
    "gaugehistogram": ("_bucket", "_gsum", "_gcount"),
    "summary": ("_sum", "_count"),
}


class Metadata(NamedTuple):
    family: str
    type: str
    help: str
    unit: str


TARGET_METADATA = Metadata(TARGET_INFO, "gauge", "The attributes of a resource.", "")


def metadata_of(metric: Metric) -> Metadata | None:
    """Return None for Prometheus's samples that came without any."""
    extra = json.loads(metric.metric_extra)
    help = extra.get("description", "")
    stated_type = label_value(extra.get("metadata", {}).get("prometheus.type"))
    if metric.is_translated:
        return Metadata(metric.family, stated_type or metric.type, help, "_".join(unit_suffixes(metric.unit)))
    if not (stated_type or help or metric.unit):
        return None
    suffix = next((suffix for suffix in FAMILY_SUFFIXES.get(stated_type, ()) if metric.name.endswith(suffix)), "")
    return Metadata(metric.name.removesuffix(suffix), stated_type or "unknown", help, metric.unit)
