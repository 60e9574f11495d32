"""The fuzzer's targets for PromQL. Two stores have the same awkward series, in a Segment and in the journal."""

import json
import math
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat
from pathlib import Path

from lab.fuzz.checks import NOW, SIZE_MAX
from ripstop import kernels
from ripstop.otlp.batch import Batch, Signal
from ripstop.promql.expressions import AGGREGATIONS, FUNCTIONS, RANGE, SCALAR, STRING, VECTOR, Signature, Type
from ripstop.store.operations import perform
from ripstop.store.store import Store
from testkit.remote_write import Series, encoded, histogram

PROMQL_SEEDS = [
    'sum by (a) (rate(c_total{a=~"x|y", b!=""}[1m] offset 5s)) / on (a) group_left (b) topk(1, g) > bool 1e3',
    'histogram_quantile(.9, sum without (a) (increase(h_bucket[30s:7s] @ end()))) unless {"g", a="é"} # note',
    'label_replace(count_values("v", g % -Inf), "b", "$1", "v", `(.*)`) or vector(time() ^ 0x10)',
    "histogram_fraction(0, 2, -rate(n[1m]) * 2 + ignoring (a) n) and quantile_over_time(NaN, g[2m30s])",
]
LEAVES = {
    VECTOR: ["c_total", "g", "h_bucket", "n", '{a="x"}', "g offset 20s", "n @ start()", "absent_series"],
    RANGE: ["c_total[1m]", "g[25s]", "h_bucket[1m]", "n[1m]", '{a="x"}[1ms]', "g[1y] offset -1s"],
    SCALAR: ["0", "1", "0.5", "-1", "NaN", "Inf", "1e308", "time()"],
    STRING: ['"a"', '"le"', '""', '"(.*)"', '"$1"', '"__name__"'],
}
OPERATORS = "+", "-", "*", "/", "%", "^", "atan2", "==", ">", "< bool", "and", "or", "unless"
MATCHINGS = "", "", "on (a)", "ignoring (b, le)", "on () group_left", "on (a) group_right (b)"
GROUPINGS = "", "by (a)", "by (le)", "without (b)"
DEPTH_MAX = 4


def awkward_series() -> bytes:
    times = [NOW // 10**6 - 10_000 * step for step in range(6, 0, -1)]
    counts = [1.0, 5.0, 2.0, 2.0, 1e300, 3.0]
    gauges = [0.5, -math.inf, math.nan, -0.0, 2.0**63, 7.0]
    natives = [
        histogram(ms, 3 + step, 1.5, step % 2, {1: 2, 4: step}, {0: 1}) if step != 3 else histogram(ms, 0, 0.0)
        for step, ms in enumerate(times)
    ]
    series = [
        Series({"__name__": "c_total", "a": "x", "b": "1"}, list(zip(times, counts, strict=True))),
        Series({"__name__": "c_total", "a": "x", "b": "2"}, [(times[4], 1.0)]),
        Series({"__name__": "g", "a": "x"}, list(zip(times, gauges, strict=True))),
        Series({"__name__": "g", "a": "é"}, [(times[0], 1.0), (times[5], 1.0)]),
        *(
            Series({"__name__": "h_bucket", "le": le}, list(zip(times, counts, strict=True)))
            for le in ("1", "+Inf", "x")
        ),
        Series({"__name__": "n", "a": "x"}, histograms=natives),
        Series({"__name__": "n", "a": "y"}, [(times[0], 1.0)], histograms=natives[4:]),
    ]
    writer = kernels.SampleWriter(0, SIZE_MAX)
    kernels.read_remote_write(encoded(1, series), 1, writer)
    assert not writer.refused
    return writer.finish()


@cache
def store_of_series(is_sealed: bool) -> tuple[Store, tempfile.TemporaryDirectory]:
    folder = tempfile.TemporaryDirectory()
    store = Store(Path(folder.name))
    store.append([Batch(Signal.metrics, awkward_series())])
    if is_sealed:
        store.seal()
    return store, folder


def promql(data: bytes) -> None:
    """The first byte picks the store, and whether the query is of a range. The rest is its text."""
    store, _ = store_of_series(data[0] & 1 == 1)
    request = {"query": data[1:].decode(errors="replace"), "to": NOW}
    if data[0] & 2:
        request |= {"from": NOW - 70 * 10**9, "step": "10s"}
    json.loads(perform(store, "promql", request))


def promql_grammar(data: bytes) -> None:
    """Each byte makes a choice, so that the types in every input are right."""
    choices = chain(data[1:], repeat(0))
    promql(data[:1] + _expression(VECTOR, choices, DEPTH_MAX).encode())


def _pick(options: tuple | list, choices: Iterator[int]):
    return options[next(choices) % len(options)]


def _expression(type: Type, choices: Iterator[int], depth: int) -> str:
    kind = _pick(["leaf", "function", "aggregation", "operator"], choices) if depth else "leaf"
    if kind == "leaf" or type is STRING:
        return _pick(LEAVES[type], choices)
    if type is RANGE:
        return f"({_expression(VECTOR, choices, depth - 1)})[45s:15s]"
    if type is SCALAR:
        return f"scalar({_expression(VECTOR, choices, depth - 1)})"
    if kind == "function":
        name, signature = _pick([item for item in FUNCTIONS.items() if item[1].gives is VECTOR], choices)
        return name + _arguments(signature, choices, depth)
    if kind == "aggregation":
        name, signature = _pick(list(AGGREGATIONS.items()), choices)
        return f"{name} {_pick(GROUPINGS, choices)} {_arguments(signature, choices, depth)}"
    left = _expression(VECTOR, choices, depth - 1)
    other = _pick([VECTOR, SCALAR], choices)
    matching = _pick(MATCHINGS, choices) if other is VECTOR else ""
    return f"({left}) {_pick(OPERATORS, choices)} {matching} +({_expression(other, choices, depth - 1)})"


def _arguments(signature: Signature, choices: Iterator[int], depth: int) -> str:
    return f"({', '.join(_expression(type, choices, depth - 1) for type in signature.takes)})"
