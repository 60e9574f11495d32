"""Time the console, from Enter until a frame has both the first rows and the histogram, and until that is whole."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.stores import RIPSTOP, Ripstop
from bench.workload import LINE_GAP_US, NEEDLES, workload
from testkit.browser import chromium

FILTERS = ["", "level>=warn", "node=host-0007", NEEDLES[3], "error", "e", "failed OR refused", r'~"\d+ (ms|bytes)"']
FILTERS += [r'~"[a-f]{4}\d"', "NOT INFO", "no-such-text"]
ROUNDS = 5
# The old chart goes when the new search begins. A timeout set in a frame's callback runs once that frame is painted.
STOPWATCH = """() => void (window.took = new Promise((done) => addEventListener("keydown", async (key) => {
    const old = document.querySelector("canvas"), times = [];
    for (const selectors of [["canvas", ".row, .nothing"], [".verdict.ok"]]) {
        const there = () => !old.isConnected && selectors.every((one) => document.querySelector(one));
        if (times.length && there()) break;
        do await new Promise(requestAnimationFrame); while (!there());
        await new Promise(setTimeout);
        times.push(performance.now() - key.timeStamp);
    }
    done([times[0], times.at(-1)]);
}, { once: true })))"""


def time_searches(server: Ripstop, start_ms: int, end_ms: int) -> None:
    with chromium() as browser:
        page, took = browser.new_page(viewport={"width": 1440, "height": 900}), {filter: [] for filter in FILTERS}
        window = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ms / 1e3)) for ms in (start_ms, end_ms))
        page.goto("http://127.0.0.1:{}/?from={}&to={}".format(server.port, *window))
        page.get_by_label("Token").fill(server.token)
        page.keyboard.press("Enter")
        for filter in FILTERS * ROUNDS:
            page.get_by_text("Complete", exact=True).wait_for()
            page.get_by_label("Filter").fill(filter)
            page.wait_for_timeout(300)  # as a person would, between the last key and Enter
            page.evaluate(STOPWATCH)
            page.keyboard.press("Enter")
            took[filter].append(page.evaluate("window.took"))
    for filter, ((painted, counted), *again) in took.items():
        repeated = median(times[1] for times in again)
        print(f"{filter or '(everything)':26} painted {painted:3.0f} ms, whole {counted:3.0f}; again {repeated:3.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000)
    parser.add_argument("--corpus", type=Path)
    arguments = parser.parse_args()
    start_ms = time.time_ns() // 10**6 - 3600_000
    payloads = [batch.payload for batch in workload("text", arguments.corpus, arguments.lines, start_ms * 10**6, 1)]
    with tempfile.TemporaryDirectory() as folder, closing(Ripstop(RIPSTOP, Path(folder, "data"))) as server:
        server.send(payloads, 4)
        server.flush()
        time_searches(server, start_ms, start_ms + arguments.lines * LINE_GAP_US // 1000 + 10_000)


if __name__ == "__main__":
    main()
