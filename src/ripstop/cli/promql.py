"""The command that asks in PromQL."""

import math
import re
from itertools import pairwise
from typing import Annotated, Any

import msgspec
import typer

from ripstop.cli.evidence import Caveats
from ripstop.cli.options import Data, Json, Server, client_for
from ripstop.cli.questions import Explain
from ripstop.cli.terminal import print_json, print_table

app = typer.Typer()
Series = dict[str, Any]
BARS = "▁▂▃▄▅▆▇█"
SPARKLINE_WIDTH = 40


@app.command()
def promql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="For example: 'sum by (job) (rate(http_requests_total[5m]))'")],
    start: Annotated[str | None, typer.Option("--from", metavar="T", help="Ask at each step from then: -1h")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="T", help="Ask at this time. [default: now]")] = None,
    step: Annotated[str | None, typer.Option(metavar="DURATION", help="[default: a sixtieth of the time]")] = None,
    as_json: Json = False,
    explain: Explain = False,
    data: Data = None,
    server: Server = None,
) -> None:
    """Ask about metrics in PromQL. A range of time is drawn as sparklines."""
    request = {"query": query, "from": start, "to": end, "step": step, "explain": explain}
    with client_for(context) as client, Caveats() as caveats:
        rows = caveats.note(client.ask("promql", request)).rows
        if as_json:
            print_json(rows)
            return
        found: list[Series] = [msgspec.json.decode(row) for row in rows]
        if any("values" in series or "histograms" in series for series in found):
            _print_sparklines(found)
        elif found:
            print_table(["series", "value"], [[_name_of(series), _value_of(series)] for series in found])


def _name_of(series: Series) -> str:
    """Write a series as a selector would."""
    labels = dict(series["metric"])
    name = labels.pop("__name__", "")
    pairs = [f"{key if _is_plain(key) else _quoted(key)}={_quoted(text)}" for key, text in labels.items()]
    if name and not _is_plain(name.replace(":", "_")):
        return "{" + ", ".join([_quoted(name), *pairs]) + "}"
    listed = ", ".join(pairs)
    return f"{name}{{{listed}}}" if pairs or not name else str(name)


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _is_plain(name: str) -> bool:
    return re.fullmatch("[a-zA-Z_][a-zA-Z0-9_]*", name) is not None


def _value_of(series: Series) -> str:
    _, value = series.get("value") or series["histogram"]
    return value if isinstance(value, str) else f"histogram: count {value['count']}, sum {value['sum']}"


def _print_sparklines(found: list[Series]) -> None:
    """All lines share their times, and each has its own scale. A histogram is drawn by its count."""
    samples = [
        {time: float(text) for time, text in series.get("values", ())}
        | {time: float(histogram["count"]) for time, histogram in series.get("histograms", ())}
        for series in found
    ]
    times = sorted(set().union(*samples))
    rows = []
    for series, own in zip(found, samples, strict=True):
        finite = {time: value for time, value in own.items() if math.isfinite(value)}
        figures = min(finite.values(), default=math.nan), max(finite.values(), default=math.nan), own[max(own)]
        rows.append([_name_of(series), _sparkline(finite, times), *(f"{figure:.6g}" for figure in figures)])
    print_table(["series", "", "min", "max", "last"], rows)


def _sparkline(samples: dict[float, float], times: list[float]) -> str:
    """Each bar is the highest sample in its share of the time, so that no spike is lost."""
    span = times[-1] - times[0]
    shortest = min((later - earlier for earlier, later in pairwise(times)), default=1)
    last_bar = min(SPARKLINE_WIDTH - 1, round(span / shortest))
    peaks: dict[int, float] = {}
    for time, value in samples.items():
        bar = round((time - times[0]) / span * last_bar) if span else 0
        peaks[bar] = max(value, peaks.get(bar, value))
    least = min(samples.values(), default=0) / 2  # halved, so that no difference overflows
    height = max(samples.values(), default=0) / 2 - least or 1
    bars = {bar: BARS[round((peak / 2 - least) / height * (len(BARS) - 1))] for bar, peak in peaks.items()}
    return "".join(bars.get(bar, " ") for bar in range(last_bar + 1))
