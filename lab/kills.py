"""Kill a real server under load, again and again, then compare all that it has with all that it acknowledged."""

import argparse
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path

import ripstop
from bench.stores import PROTOBUF, RIPSTOP, Ripstop
from ripstop.otlp.write import any_value, request_of, sized
from ripstop.protocol.shipment import Shipment

SENDERS = 6
FLAGS = "--journal-file", "1MiB"  # so that most kills land in a seal


def send_until_killed(server: Ripstop, seed: float, sent: dict[bytes, bool]) -> None:
    rng, connection = random.Random(seed), server.connect()
    with suppress(OSError, HTTPException):
        while True:
            lines = (sized(2, sized(5, any_value(rng.randbytes(40).hex()))) for _ in range(rng.randint(1, 200)))
            payload = request_of({"host.name": f"host-{rng.randrange(9)}"}, b"".join(lines))
            sent[digest := sha256(payload).digest()] = False
            connection.request("POST", "/v1/logs", payload, PROTOBUF)
            response = connection.getresponse()
            sent[digest] = response.status == 200
            response.read()


def run(folder: Path, kills: int, seed: int) -> Counter[str]:
    rng, sent = random.Random(seed), dict[bytes, bool]()
    for _ in range(kills):
        server = Ripstop(RIPSTOP, folder, *FLAGS)
        with ThreadPoolExecutor(SENDERS) as pool:
            senders = [pool.submit(send_until_killed, server, rng.random(), sent) for _ in range(SENDERS)]
            time.sleep(rng.uniform(0.02, 0.6))
            server.process.kill()
        server.process.wait()
        for sender in senders:
            sender.result()
    with ripstop.open(folder) as store:
        store.seal()
        items = store.link.stream("export", {})
        stored = Counter(sha256(item.payload).digest() if isinstance(item, Shipment) else item.source for item in items)
    acknowledged = {digest for digest, answered in sent.items() if answered}
    return Counter(
        acknowledged=len(acknowledged),
        lost=len(acknowledged - stored.keys()),
        doubled=stored.total() - len(stored),
        changed=len(stored.keys() - sent.keys()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = run(Path(folder, "data"), arguments.kills, arguments.seed)
    print(f"{arguments.kills} kills; Batches:", dict(counts))
    raise SystemExit(counts.total() > counts["acknowledged"])


if __name__ == "__main__":
    main()
