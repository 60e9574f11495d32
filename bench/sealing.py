"""The sealer's memory: one builder on files of two sizes, and a store over many cycles. Linux only."""

import random
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import linear_regression

from bench.signals import SHAPES
from ripstop.catalog.catalog import Catalog
from ripstop.catalog.clock import SystemTime
from ripstop.journal.file import JournalFile
from ripstop.journal.writer import Journal
from ripstop.limits import GiB, MiB
from ripstop.memory.allocator import Trimmer
from ripstop.memory.cache import Cache
from ripstop.memory.ledger import Account, Ledger
from ripstop.otlp.batch import Batch, Signal
from ripstop.seal.effects import Effects
from ripstop.seal.phase import BUFFER_BYTES
from ripstop.seal.scheduler import Policy, Scheduler
from ripstop.seal.sealer import Sealer
from ripstop.seal.sort import FAN_IN
from ripstop.seal.sources import JournalSource
from ripstop.store.settings import Settings
from ripstop.store.store import Store
from ripstop.system.disk import Disk

CYCLES, WARMING_CYCLES = 50, 60


class WatchedAccount(Account):
    peak = 0

    def change(self, *amounts: int, **named: int) -> bool:
        changed = super().change(*amounts, **named)
        self.peak = max(self.peak, self.lease.size)
        return changed


def resident_mib(figure: str = "VmRSS") -> float:
    return int(re.search(rf"{figure}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def first_batches(shape: str, size: int) -> list[Batch]:
    signal, payloads = SHAPES[shape](random.Random(1))
    batches, total = [], 0
    while total < size:
        batches.append(Batch(Signal[signal], next(payloads)))
        total += len(batches[-1].payload)
    return batches


def one_builder(folder: Path) -> tuple[float, float]:
    """In a fresh process, seal a small file and then the large. Return its peak above idle, and what was booked."""
    journal, ledger = Journal(Disk(), folder, GiB, 1, JournalFile), Ledger(GiB)
    journal.recover(lambda _: None)
    scheduler = Scheduler(Policy(BUFFER_BYTES, GiB, FAN_IN), account := WatchedAccount(ledger.lease("sealing"), 0))
    catalog = Catalog(Disk(), cache := Cache(ledger, 0), folder, [], None, SystemTime())
    sealer = Sealer(scheduler, Effects(Disk(), cache, catalog, folder / "segments"), None)
    for file in journal.files:
        Path("/proc/self/clear_refs").write_text("5")
        idle = resident_mib()
        sealer.offer([JournalSource(Disk(), folder, catalog, file, journal.forget)])
        sealer.drain()
    sealer.stop()
    return resident_mib("VmHWM") - idle, account.peak / MiB


def builders() -> None:
    print("| Input | 64 MiB file | 256 MiB file | Growth | Booked |\n|---|---|---|---|---|")
    for shape in SHAPES:
        batches, peaks = first_batches(shape, 64 * MiB), []
        for repeats in (1, 4):
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
                journal = Journal(Disk(), Path(folder), GiB, 1, JournalFile)
                for part in ([min(batches[:50], key=lambda batch: len(batch.payload))], *[batches] * repeats):
                    journal.commit(part)
                    if len(part) == 1:
                        journal.close_active()
                peaks.append(pool.submit(one_builder, Path(folder)).result())
        (small, booked), (large, booked_large) = peaks
        print(
            f"| {shape} | {small:.0f} | {large:.0f} | {large / small - 1:+.0%} | {booked:.0f}, {booked_large:.0f} |",
            flush=True,
        )


def cycles() -> None:
    batches, resident = first_batches("ordered", 32 * MiB), {"resident": [], "with free pages given back": []}
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder), Settings(journal_file_bytes=16 * MiB)) as store:
        for _ in range(WARMING_CYCLES + CYCLES):
            for start in range(0, len(batches), 16):
                store.append(batches[start : start + 16])
            store.seal()
            resident["resident"].append(resident_mib())
            Trimmer(0).tick()
            resident["with free pages given back"].append(resident_mib())
    for name, sizes in resident.items():
        slope = linear_regression(range(CYCLES), sizes[WARMING_CYCLES:]).slope
        print(f"{CYCLES} cycles with a full cache, {name}: {slope:+.3f} MiB a cycle;", *map(round, sizes[::10]))


if __name__ == "__main__":
    builders()
    cycles()
