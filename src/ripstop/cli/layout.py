"""Lays each kind of row out for a person, or plainly for a pipe."""

import sys
from typing import Any

import msgspec
import typer
from msgspec import Raw

from ripstop.cli.terminal import as_text, harmless, print_lines, print_table, shown
from ripstop.common.units import parse_time

LEVEL_COLOURS = {"warn": "yellow", "error": "red", "fatal": "bright_red"}
BAR_CELLS, INDENT_MAX = 40, 20


class LogLine(msgspec.Struct, gc=False):
    time: str
    node: str
    service: str
    level: str
    body: Any


def print_logs(rows: list[Raw]) -> None:
    lines = map(msgspec.json.Decoder(LogLine).decode, rows)
    if sys.stdout.isatty():
        print_lines(
            f"{typer.style(shown(line.time[:23]) + 'Z', dim=True)} "
            f"{typer.style(harmless(f'{line.node} {line.service}'), 'cyan')} "
            f"{typer.style(f'{shown(line.level):7}', LEVEL_COLOURS.get(line.level))} {shown(line.body)}"
            for line in lines
        )
    else:
        print_lines(harmless(f"{it.time} {it.node} {it.service} {it.level} {as_text(it.body)}") for it in lines)


def print_columns(rows: list[Raw], names: str = "") -> None:
    """With no names, print every column. An aggregate's group is spread over several."""
    found = [msgspec.json.decode(row) for row in rows]
    header = names.split() or list(dict.fromkeys(name for row in found for name in row))
    if "group" in header and "count" in header and all(isinstance(row["group"], dict) for row in found):
        at, by = header.index("group"), list(found[0]["group"])
        before, after = header[:at], header[at + 1 :]
        cells = [[*map(row.get, before), *row["group"].values(), *map(row.get, after)] for row in found]
        print_table([*before, *by, *after], cells)
    elif found:
        print_table(header, [[row.get(name) for name in header] for row in found])


def print_waterfall(rows: list[Raw]) -> None:
    spans = [msgspec.json.decode(row) for row in rows]
    children: dict[str | None, list[int]] = {}
    for place, span in enumerate(spans):
        span["start"] = parse_time(span["time"], 0) / 1e6
        span["end"] = span["start"] + max(0, span["duration_ms"] or 0)
        children.setdefault(span["parent_span_id"], []).append(place)
    start, end = min(span["start"] for span in spans), max(span["end"] for span in spans)
    scale, table, seen = (BAR_CELLS - 1) / max(end - start, 1e-6), [], set()
    roots = sorted(
        range(len(spans)), key=lambda at: bool(spans[at]["parent_span_id"] and not spans[at]["parent_missing"])
    )
    stack = [(place, 0) for place in reversed(roots)]  # all are tried, since parents may form a circle
    while stack:
        place, depth = stack.pop()
        if place not in seen:
            seen.add(place)
            span = spans[place]
            stack += ((child, depth + 1) for child in reversed(children.pop(span["span_id"] or "", [])))
            name = "  " * min(depth, INDENT_MAX) + span["name"] + " (parent missing)" * span["parent_missing"]
            bar = " " * int((span["start"] - start) * scale) + "\u2588" * (
                1 + int((span["end"] - span["start"]) * scale)
            )
            table.append([name, span["service"], span["status"], span["duration_ms"], bar])
    print_table(["span", "service", "status", "ms", ""], table)
