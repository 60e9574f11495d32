"""Crashes the first start on a data folder of an older format, before each file call, and checks that nothing changed.

That start opens the folder, takes a Batch, rewrites the Segments that need it, seals, and updates any archive.
"""

import argparse
import logging
import random
import shutil
import tempfile
from copy import deepcopy
from pathlib import Path

from lab.crash.archive import SteppedArchivingStore, stand_ins, stored_batches
from lab.crash.disk import SimulatedDisk, call_site
from lab.crash.image import Folder, Inode
from lab.crash.simulation import DRAINING_STEPS_MAX, Broken, require
from lab.crash.stepped import NOW
from ripstop.archive.ownership import Membership
from ripstop.catalog.version import Edit
from ripstop.common.documents import load
from ripstop.otlp.batch import Batch, Signal
from ripstop.otlp.write import any_value, request_of, sized
from ripstop.store.settings import Settings
from ripstop.store.verify import VerifyRequest, verify
from ripstop.system.folder import MEMBERSHIP

NEW_PAYLOAD = request_of({}, sized(2, sized(5, any_value("sent after the upgrade"))))


class Migration:
    """One seed's upgrade of a copy of `folder`. `archive` is the folder archive that it has, if any."""

    def __init__(self, folder: Path, archive: Path | None = None, seed: int = 1, checked_share: float = 1) -> None:
        self.crashes = 0
        self.batches: list[tuple[int, bytes]] = []  # the number and payload of each that the folder held
        self._rng = random.Random(seed)
        self._checked_share = checked_share
        self._is_acknowledged = False
        self._settings = Settings()
        self._original = {"data": image_of(folder)}
        if archive:
            self._original["archive"] = image_of(archive)
            url = load((folder / MEMBERSHIP).read_bytes(), Membership, MEMBERSHIP).url
            self._settings = Settings(archive=url, local_bytes=0)

    def run(self) -> "Migration":
        logging.disable(logging.CRITICAL)
        try:
            with tempfile.TemporaryDirectory() as scratch, stand_ins():
                self._scratch = Path(scratch)
                with self._open(self._fresh_disk("untouched")) as store:
                    self.batches = stored_batches(store)
                self._upgrade(self._fresh_disk("upgraded"))
        finally:
            logging.disable(logging.NOTSET)
        return self

    def check_crashed(self, disk: SimulatedDisk) -> None:
        """Start again on what a crash left, and finish the upgrade."""
        with self._open(disk) as store:
            self._check(store)
            self._finish(store)
            self._check(store)
            _require_sound(store)

    def _fresh_disk(self, name: str) -> SimulatedDisk:
        return SimulatedDisk(self._scratch / name, deepcopy(Folder(self._original, self._original)), self._rng)

    def _open(self, disk: SimulatedDisk) -> SteppedArchivingStore:
        return SteppedArchivingStore(disk.root / "data", self._settings, disk)

    def _upgrade(self, disk: SimulatedDisk) -> None:
        disk.before_change = lambda _: self._crash(disk, call_site())
        with self._open(disk) as store:
            require(store.append([Batch(Signal.logs, NEW_PAYLOAD, received=NOW)]) == [None], "a Batch is taken")
            self._is_acknowledged = True
            self._finish(store)
            self._crash(disk, "the end")
            self._check(store)
            _require_sound(store)

    def _crash(self, disk: SimulatedDisk, site: str) -> None:
        for cause in ("power lost", "killed"):
            if self._rng.random() >= self._checked_share:
                continue
            self.crashes += 1
            image = deepcopy(disk.image)
            if cause == "power lost":
                image.lose_power(self._rng)
            copy = SimulatedDisk(self._scratch / "crashed", image, self._rng)
            try:
                self.check_crashed(copy)
            except (Broken, Exception) as error:
                raise Broken(f"{cause} at {site}: {error!r}") from error
            shutil.rmtree(copy.root)

    def _finish(self, store: SteppedArchivingStore) -> None:
        store.close_active()
        for _ in ("what is here", "what the archiver has found to need rewriting"):
            steps = (store.sealer.step(self._rng) for _ in range(DRAINING_STEPS_MAX))
            require(not all(steps), "the sealer comes to rest")
            store.catalog.commit(Edit())  # a failed attempt's folder goes only after an edit
            store.upkeep.do_duties()
            if store.archiver:
                store.archiver.step()
                require(not store.archiver.error, store.archiver.error)
        require(not store.journal.size, "the backlog drains")
        require(not any(entry.unchecked for entry in store.catalog.version.segments), "every Segment is looked at")

    def _check(self, store: SteppedArchivingStore) -> None:
        found = stored_batches(store)
        require(found[: len(self.batches)] == self.batches, "the old Batches are the same")
        added = [payload for _, payload in found[len(self.batches) :]]
        require(added == [NEW_PAYLOAD] or not (added or self._is_acknowledged), "the new Batch is there once")


def _require_sound(store: SteppedArchivingStore) -> None:
    batch: int | None = 0
    while batch is not None:
        verdict = verify(store, VerifyRequest(batch))
        require(not verdict.findings, verdict.findings)
        batch = verdict.next


def image_of(path: Path) -> Folder | Inode:
    """Return a file or a folder as a disk holds it when all of it is durable."""
    if path.is_file():
        content = path.read_bytes()
        return Inode(bytearray(content), bytearray(content))
    children = {child.name: image_of(child) for child in sorted(path.iterdir())}
    return Folder(children, dict(children))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.crash.migration", description=__doc__)
    parser.add_argument("folder", type=Path, help="it is only read")
    parser.add_argument("--archive", type=Path, help="the folder archive that it has")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    migration = Migration(arguments.folder, arguments.archive, arguments.seed).run()
    print(f"The same {len(migration.batches)} Batches after each of {migration.crashes} crashes.")


if __name__ == "__main__":
    main()
