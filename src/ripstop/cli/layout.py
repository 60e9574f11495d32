"""Lays each kind of row out for a person, or plainly for a pipe."""

import sys
from collections.abc import Iterator
from typing import Any

import msgspec
import typer
from msgspec import Raw

from ripstop.cli.terminal import as_text, harmless, print_lines, print_table, shown
from ripstop.common.units import parse_time

LEVEL_COLOURS = {"warn": "yellow", "error": "red", "fatal": "bright_red"}
BAR_CELLS = 40
INDENT_MAX = 20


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
        at = header.index("group")
        by = list(found[0]["group"])
        for row in found:
            if row.get("error") == "Infinity" and "over" in row:  # its value is then only where the open bucket starts
                row["value"] = f"over {row['over']}"
        before, after = header[:at], header[at + 1 :]
        cells = [[*map(row.get, before), *row["group"].values(), *map(row.get, after)] for row in found]
        print_table([*before, *by, *after], cells)
    elif found:
        print_table(header, [[row.get(name) for name in header] for row in found])


def print_waterfall(rows: list[Raw]) -> None:
    """Print a trace's spans as a tree, each with a bar for its time."""
    spans = [msgspec.json.decode(row) for row in rows]
    for span in spans:
        span["start"] = parse_time(span["time"], 0) / 1e6
        span["end"] = span["start"] + max(0, span["duration_ms"] or 0)
    start = min(span["start"] for span in spans)
    end = max(span["end"] for span in spans)
    cells_per_ms = (BAR_CELLS - 1) / max(end - start, 1e-6)
    table = []
    for span, depth in _in_tree_order(spans):
        name = "  " * min(depth, INDENT_MAX) + span["name"]
        if span["parent_missing"]:
            name += " (parent missing)"
        offset = int((span["start"] - start) * cells_per_ms)
        length = 1 + int((span["end"] - span["start"]) * cells_per_ms)
        table.append([name, span["service"], span["status"], span["duration_ms"], " " * offset + "\u2588" * length])
    print_table(["span", "service", "status", "ms", ""], table)


def _in_tree_order(spans: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each span once, after its parent, with its depth."""
    children: dict[str | None, list[int]] = {}
    for place, span in enumerate(spans):
        children.setdefault(span["parent_span_id"], []).append(place)
    has_parent = [bool(span["parent_span_id"]) and not span["parent_missing"] for span in spans]
    roots_first = sorted(range(len(spans)), key=has_parent.__getitem__)  # all are tried, as parents may form a circle
    stack = [(place, 0) for place in reversed(roots_first)]
    seen = set()
    while stack:
        place, depth = stack.pop()
        if place not in seen:
            seen.add(place)
            yield spans[place], depth
            stack += ((child, depth + 1) for child in reversed(children.pop(spans[place]["span_id"] or "", [])))
