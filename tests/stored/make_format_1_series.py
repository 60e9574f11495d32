"""Writes a data folder with every kind of metric point, and those as JSON.

From tests/, with the last release that wrote format 1: python -m stored.make_format_1_series
"""

import json
import random
from dataclasses import asdict
from pathlib import Path

from ripstop.store.store import Store
from support.points import random_points, request_of
from support.stores import put

FOLDER = Path(__file__).with_name("format-1-series")


def main():
    points = random_points(random.Random(1), 120)
    with Store(FOLDER) as store:
        put(store, request_of(points), "metrics")
        store.seal()
    for name in ("lock", "reserve"):
        (FOLDER / name).unlink()
    FOLDER.with_suffix(".json").write_text(json.dumps([asdict(point) for point in points]) + "\n")


if __name__ == "__main__":
    main()
