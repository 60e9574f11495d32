"""Kill a real server under load, again and again, then compare all that it has with all that it acknowledged.

Senders use every door that acknowledges, an admin deletes rows and compacts, and an alert fires throughout. Each row
has a mark that names its lot, which is the rows of one request that share a fate.
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import ripstop
from bench.stores import NDJSON, PROTOBUF, REMOTE_WRITE, RIPSTOP, Ripstop
from ripstop.otlp.write import any_value, request_of, sized
from ripstop.protocol.shipment import RULES_ORIGIN, Shipment
from testkit import pushes, remote_write

FLAGS = "--journal-file", "1MiB"  # so that most kills land in a seal
SENDING_S = 0.6
LONG_LIFE_S = 5  # in which some merges and purges can end
LONG_LIVES = 0.05
MARK = re.compile(rb"mark-([0-9a-f]{16})-(\d+)-")
RULES = [{"alert": "Always", "expr": "vector(1)"}, {"record": "always", "expr": "vector(1)"}]


def otlp_logs(texts: list[str]) -> bytes:
    records = b"".join(sized(2, sized(5, any_value(text))) for text in texts)
    return request_of({"host.name": f"host-{len(texts) % 9}"}, records)


def otlp_spans(texts: list[str]) -> bytes:
    ids = sized(1, sha256(texts[0].encode()).digest()[:16]) + sized(2, b"one span")
    return request_of({"host.name": "tracer"}, b"".join(sized(2, ids + sized(5, text)) for text in texts))


def loki_push(texts: list[str]) -> bytes:
    return pushes.as_protobuf([({"job": "loki"}, [(time.time_ns(), text) for text in texts])])


def plain_lines(texts: list[str]) -> bytes:
    return "\n".join(texts).encode()


def bulk(texts: list[str]) -> bytes:
    return "".join(f'{{"create":{{"_index":"bulk"}}}}\n{{"message":"{text}"}}\n' for text in texts).encode()


def samples(texts: list[str]) -> bytes:
    sample = time.time_ns() // 10**6, 1.0
    series = [remote_write.Series({"__name__": "marked", "text": text}, [sample]) for text in texts]
    return remote_write.snappy(remote_write.encoded(1, series))


class Door(NamedTuple):
    path: str
    headers: dict[str, str]
    write: Callable[[list[str]], bytes]
    keeps_bytes: bool = False


OTLP_LOGS = Door("/v1/logs", PROTOBUF, otlp_logs, keeps_bytes=True)
DOORS = [
    OTLP_LOGS,
    Door("/v1/traces", PROTOBUF, otlp_spans, keeps_bytes=True),
    Door("/loki/api/v1/push", PROTOBUF, loki_push),
    Door("/v1/lines", {"Content-Type": "text/plain"}, plain_lines),
    Door("/elasticsearch/_bulk", NDJSON, bulk),
    Door("/api/v1/write", REMOTE_WRITE, samples),
]


class Lot:
    def __init__(self, rng: random.Random) -> None:
        self.name = rng.randbytes(8).hex()
        self.size = rng.randint(1, 200)
        self.must_be_stored: bool | None = None  # None while the last call about it has had no answer
        self.digest: bytes | None = None  # of the Batch that must hold it, byte for byte

    def texts(self, rng: random.Random) -> list[str]:
        return [f"mark-{self.name}-{row}-{rng.randbytes(24).hex()}" for row in range(self.size)]


class Life:
    """One run of the server, and its users. Each goes on until the server is gone."""

    def __init__(self, server: Ripstop, lots: list[Lot]) -> None:
        self._server = server
        self._lots = lots
        self._sending_ends = time.monotonic() + SENDING_S

    def _post(self, path: str, body: bytes, headers: dict[str, str]) -> bool:
        status, content = self._server.post(path, body, headers | {"Authorization": f"Bearer {self._server.token}"})
        if status not in (200, 204, 429, 503):
            raise RuntimeError(f"{path}: {status} {content[:300]!r}")
        return status < 300

    def send(self, door: Door, rng: random.Random) -> None:
        while time.monotonic() < self._sending_ends:
            lot = Lot(rng)
            self._lots.append(lot)
            payload = door.write(lot.texts(rng))
            if door.keeps_bytes:
                lot.digest = sha256(payload).digest()
            if self._post(door.path, payload, door.headers):
                lot.must_be_stored = True

    def delete(self, rng: random.Random) -> None:
        """Send two lots in one request, and delete one of them."""
        kept = Lot(rng)
        deleted = Lot(rng)
        self._lots += kept, deleted
        began_ns = time.time_ns()
        if not self._post(OTLP_LOGS.path, otlp_logs(kept.texts(rng) + deleted.texts(rng)), PROTOBUF):
            return
        kept.must_be_stored = True
        time.sleep(rng.uniform(0, 0.2))
        request = {"filter": deleted.name, "from": began_ns - 10**9}
        if self._post("/api/delete", json.dumps(request).encode(), {}):
            deleted.must_be_stored = False

    def compact(self, rng: random.Random) -> None:
        if rng.random() < 0.25:
            self._post("/api/compact", b"{}", {})

    def watch_alert(self, starts: set[str], rng: random.Random) -> None:
        while True:
            alerts = json.loads(self._server.call("GET", "/api/v1/alerts"))["data"]["alerts"]
            starts.update(alert["activeAt"] for alert in alerts if alert["labels"]["alertname"] == "Always")
            time.sleep(rng.uniform(0, 0.2))


def until_killed(use: Callable[[random.Random], None], seed: float) -> None:
    with suppress(OSError, HTTPException):
        use(random.Random(seed))


def wait_for_first(alert_starts: set[str]) -> None:
    deadline = time.monotonic() + LONG_LIFE_S
    while not alert_starts and time.monotonic() < deadline:
        time.sleep(0.05)


class Found(NamedTuple):
    rows: int
    digest: bytes


def stored_lots(folder: Path) -> tuple[dict[str, list[Found]], Counter[str]]:
    """Return what each Batch has of each lot, and what is amiss in the rest of the store."""
    found: dict[str, list[Found]] = {}
    faults: Counter[str] = Counter()
    with ripstop.open(folder) as store:
        store.seal()
        for item in store.link.stream("export", {}):
            if not isinstance(item, Shipment):
                faults["unreadable"] += 1
                continue
            marks = set(MARK.findall(item.payload))  # a line of JSON has its mark twice
            if not marks and item.origin != RULES_ORIGIN:
                faults["without a mark"] += 1
            digest = sha256(item.payload).digest()
            for name, rows in Counter(name for name, _ in marks).items():
                found.setdefault(name.decode(), []).append(Found(rows, digest))
    return found, faults


def fate(lot: Lot, found: list[Found]) -> str:
    if not found:
        return {True: "lost", False: "deleted", None: "unanswered"}[lot.must_be_stored]
    if len(found) > 1:
        return "doubled"
    if found[0].rows != lot.size or lot.digest not in (None, found[0].digest):
        return "changed"
    return {True: "acknowledged", False: "back from deletion", None: "unanswered"}[lot.must_be_stored]


def run(folder: Path, kills: int, seed: int) -> Counter[str]:
    rng = random.Random(seed)
    lots: list[Lot] = []
    alert_starts: set[str] = set()
    segments_seen: set[Path] = set()
    rules = folder.with_name("rules.yml")
    rules.write_text(json.dumps({"groups": [{"name": "always", "interval": "200ms", "rules": RULES}]}))
    for _ in range(kills):
        server = Ripstop(RIPSTOP, folder, *FLAGS, "--rules", str(rules))
        life = Life(server, lots)
        uses = [partial(life.send, door) for door in DOORS]
        uses += life.delete, life.compact, partial(life.watch_alert, alert_starts)
        with ThreadPoolExecutor(len(uses)) as pool:
            users = [pool.submit(until_killed, use, rng.random()) for use in uses]
            time.sleep(rng.uniform(0.02, LONG_LIFE_S if rng.random() < LONG_LIVES else SENDING_S))
            wait_for_first(alert_starts)
            server.process.kill()
        server.process.wait()
        for user in users:
            user.result()
        segments_seen.update(folder.glob("segments/*[0-9]"))
    replaced = sum(not segment.exists() for segment in segments_seen)
    print(f"of {len(segments_seen)} Segments, merges and purges replaced {replaced}")
    found, faults = stored_lots(folder)
    counts = Counter(fate(lot, found.pop(lot.name, [])) for lot in lots)
    return counts + faults + Counter({"never sent": len(found), "alert's starts": len(alert_starts)})


def is_sound(counts: Counter[str]) -> bool:
    expected = {"acknowledged", "deleted", "unanswered", "alert's starts"}
    return counts.keys() <= expected and counts["acknowledged"] > 0 and counts["alert's starts"] == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = run(Path(folder, "data"), arguments.kills, arguments.seed)
    print(f"{arguments.kills} kills:", dict(counts))
    raise SystemExit(not is_sound(counts))


if __name__ == "__main__":
    main()
