"""Writes the stored data folder of the current format. From tests/, once for each new one: python -m stored.make"""

import json
import random
from pathlib import Path

from ripstop.catalog.edit_log import Checkpoint
from ripstop.otlp.batch import Batch, Signal
from ripstop.protocol.shipment import Gap, Origin
from ripstop.store.store import Store
from support.stores import contents, put
from testkit.freaks import freakish
from testkit.messages import REQUESTS, T0, log_request, wild_request

FORMAT = Checkpoint.FORMAT


def main():
    rng, folder = random.Random(FORMAT), Path(__file__).with_name(f"format-{FORMAT}")
    with Store(folder) as store:
        for part in ("sealed", "in the journal"):
            for signal, request in REQUESTS.items():
                payload = next(
                    found
                    for _ in range(999)
                    if 900 < len(found := wild_request(signal, rng).SerializeToString()) < 2000
                )
                put(store, payload, signal)
                put(store, freakish(payload, request.DESCRIPTOR, rng, break_text=True), signal)
            origin = Origin(
                "agent-1", "stream", store.marks.get("stream", ""), part, (Gap("down", T0, T0 + 9, "agent-1"),)
            )
            payload = log_request(
                "upstream timeout", attributes={"status": 504, "route": "/", "ok": False, "share": 0.5}
            )
            store.append([Batch(Signal.logs, payload, origin=origin)])
            put(store, log_request(*(f"line {number} of free text" for number in range(40))))
            if part == "sealed":
                store.seal()
        folder.with_suffix(".json").write_text(json.dumps(contents(store)) + "\n")
    for name in ("lock", "reserve"):
        (folder / name).unlink()


if __name__ == "__main__":
    main()
