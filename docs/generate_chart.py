"""Draws the table of headline ratios in performance.md as an SVG chart. `make docs` writes it to performance.svg."""

import re
from html import escape
from pathlib import Path

WIDTH = 760
LABELS_WIDTH = 380
ROW_HEIGHT = 26
BAR_HEIGHT = 16
TOP = 48
BARS_WIDTH = 330
WIN_COLOUR = "#2a7f62"
LOSS_COLOUR = "#b5542d"
ROW = re.compile(r"^\| (.+) \| (.+) \| ([\d.]+) \|$", re.MULTILINE)


def headlines() -> list[tuple[str, float]]:
    page = Path(__file__).with_name("performance.md").read_text()
    section = page.split("\n## ")[1]
    return [(f"{work}: {figure.lower()}", float(ratio)) for work, figure, ratio in ROW.findall(section)]


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def chart() -> str:
    rows = headlines()
    scale = BARS_WIDTH / max(ratio for _, ratio in rows)
    bottom = TOP + ROW_HEIGHT * len(rows)
    level = LABELS_WIDTH + scale
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 24, "How many times better Ripstop is than VictoriaLogs or VictoriaMetrics", "middle"),
    ]
    for place, (label, ratio) in enumerate(rows):
        top = TOP + ROW_HEIGHT * place
        length = ratio * scale
        colour = WIN_COLOUR if ratio >= 1 else LOSS_COLOUR
        parts.append(text(LABELS_WIDTH - 8, top + 13, label.replace("cpu", "CPU"), "end"))
        parts.append(f'<rect x="{LABELS_WIDTH}" y="{top}" width="{length:.0f}" height="{BAR_HEIGHT}" fill="{colour}"/>')
        parts.append(text(max(LABELS_WIDTH + length, level) + 6, top + 13, f"{ratio:.1f}"))
    parts.append(f'<path d="M{level:.0f} {TOP - 6}V{bottom}" stroke="#222" stroke-dasharray="3"/>')
    parts.append(text(level, bottom + 16, "level with the peer", "middle"))
    return "\n".join([*parts, "</svg>", ""])


if __name__ == "__main__":
    print(chart(), end="")
