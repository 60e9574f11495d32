"""The exemplars of a block's matches."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ripstop.common.units import parse_time
from ripstop.otlp.arrays import BINARY, INT, from_kernel, from_numpy
from ripstop.query.series.index import Matches
from ripstop.query.series.metrics import Reading, label_name, label_value, number_text
from ripstop.query.vectors.labels import pack

DELAY_MAX_MS = 600_000  # between an exemplar and the point that carries it


class Exemplar(NamedTuple):
    series: bytes  # packed, as are its own labels
    time: int
    labels: bytes
    value: str


def with_exemplars(matches: Matches) -> Matches:
    """Return those whose points have any."""
    (cells,) = matches.block.heads(["exemplars"]).values()
    if cells is None:
        return matches.where(np.zeros(len(matches.runs), np.bool_))
    return matches if cells.valid is None else matches.where(cells.valid.take(matches.runs))


def exemplars_of(matches: Matches) -> Iterator[Exemplar]:
    """Every match must have some. Those of a classic histogram belong to the bucket in which their value lies."""
    if not len(matches.runs):
        return
    heads = matches.block.heads(["exemplars", "explicit_bounds", "time"])
    columns = {name: cells.array for name, cells in heads.items() if cells}
    columns["time"] = columns["time"].cast(INT)
    points = pa.record_batch(columns).take(from_numpy(matches.runs, INT)).to_pylist()
    for series, point, view in zip(_packed_labels(matches), points, matches.views(), strict=True):
        is_bucket = view["reading"] in (Reading.BUCKET, Reading.COUNT)
        for exemplar in json.loads(point["exemplars"]):
            value = float(exemplar.get("as_double", exemplar.get("as_int", 0)))
            if is_bucket and bisect_left(point.get("explicit_bounds") or [], value) != view["place"]:
                continue
            time = parse_time(exemplar["time"], 0) if "time" in exemplar else point["time"]
            yield Exemplar(series, time, pack(_labels_of(exemplar, view["is_translated"])), number_text(value))


def _packed_labels(matches: Matches) -> list[bytes]:
    packed: list[bytes] = from_kernel(matches.indexed.runs.labels_of(matches.records), BINARY).to_pylist()
    return packed


def _labels_of(exemplar: dict[str, Any], is_translated: bool) -> dict[str, str]:
    attributes = exemplar.get("filtered_attributes", {})
    if not is_translated:
        return {key: label_value(value) for key, value in attributes.items()}
    ids = {key: exemplar[key] for key in ("trace_id", "span_id") if exemplar.get(key, "").strip("0")}
    return {label_name(key): label_value(value) for key, value in attributes.items()} | ids
