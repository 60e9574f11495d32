"""The commands that ask questions."""

import sys
from typing import Annotated, Any, Literal

import msgspec
import typer
from msgspec import Raw

from ripstop.cli.evidence import Caveats
from ripstop.cli.options import Data, End, Filter, IgnoreCase, Json, Server, Start, client_for
from ripstop.cli.terminal import harmless, print_json, print_lines, print_table, shown

app = typer.Typer()
LEVEL_COLOURS = {"warn": "yellow", "error": "red", "fatal": "bright_red"}


class LogLine(msgspec.Struct):
    time: str
    node: str
    service: str
    level: str
    body: Any


def _request(context: typer.Context, signal: str) -> dict[str, Any]:
    given = context.params
    filter = " ".join(given["filter"] or [])
    return {
        "signal": signal,
        "filter": filter,
        "from": given["start"],
        "to": given["end"],
        "ignore_case": given["ignore_case"],
    }


@app.command()
def logs(
    context: typer.Context,
    filter: Filter = None,
    start: Start = None,
    end: End = None,
    limit: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many of the newest matches.")] = 100,
    everything: Annotated[bool, typer.Option("--all", help="Print every match.")] = False,
    ignore_case: IgnoreCase = False,
    as_json: Json = False,
    data: Data = None,
    server: Server = None,
) -> None:
    """Print the newest matching log lines, oldest of them first."""
    request, show = _request(context, "logs"), print_json if as_json else _print_logs
    with client_for(context) as client, Caveats() as caveats:
        if everything:
            for rows in caveats.rows_of(client.pages("query", request | {"order": "oldest"})):
                show(rows)
        else:
            for rows in reversed(list(caveats.rows_of(client.pages("query", request, limit)))):
                show(rows[::-1])


def _print_logs(rows: list[Raw]) -> None:
    lines = map(msgspec.json.Decoder(LogLine).decode, rows)
    if sys.stdout.isatty():
        print_lines(
            f"{typer.style(line.time[:23] + 'Z', dim=True)} "
            f"{typer.style(harmless(f'{line.node} {line.service}'), 'cyan')} "
            f"{typer.style(f'{shown(line.level):7}', LEVEL_COLOURS.get(line.level))} {shown(line.body)}"
            for line in lines
        )
    else:
        print_lines(
            harmless(f"{line.time} {line.node} {line.service} {line.level} ") + shown(line.body) for line in lines
        )


@app.command()
def count(
    context: typer.Context,
    filter: Filter = None,
    by: Annotated[list[str] | None, typer.Option(metavar="FIELD", help="Count each value apart. May repeat.")] = None,
    step: Annotated[str | None, typer.Option(metavar="DURATION", help="Count each step of time apart: 1m")] = None,
    signal: Annotated[Literal["logs", "metrics", "spans"], typer.Option(help="What to count.")] = "logs",
    start: Start = None,
    end: End = None,
    ignore_case: IgnoreCase = False,
    as_json: Json = False,
    data: Data = None,
    server: Server = None,
) -> None:
    """Count matching rows."""
    request = _request(context, signal) | {"by": by or [], "step": step}
    with client_for(context) as client, Caveats() as caveats:
        for rows in caveats.rows_of(client.pages("aggregate", request)):
            if as_json:
                print_json(rows)
                continue
            counts = [msgspec.json.decode(row) for row in rows]
            header = ["time"] * bool(step) + list(dict.fromkeys(by or [])) + ["count"]
            print_table(
                header, [[row.get("time")] * bool(step) + [*row["group"].values(), row["count"]] for row in counts]
            )
