"""Drives the product's scheduler with a virtual clock and measured service times, and says how far off that is.

A command waits for the disk, then computes. Running commands share the cores, and a fixed part of each needs Python's
interpreter lock, for which they queue; overlapping costs a fixed share more CPU. Both are fitted to one setup, so the
lock's part includes the time that it takes to pass from one thread to the next.
"""

import tempfile
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from lab.rig import STORAGE, Setup, prepare, seal
from ripstop.limits import GiB
from ripstop.memory.ledger import Account, Ledger
from ripstop.seal import messages as m
from ripstop.seal.phase import BUFFER_BYTES
from ripstop.seal.scheduler import Policy, Scheduler
from ripstop.seal.sort import FAN_IN
from ripstop.seal.sources import needs_of
from ripstop.system.cores import COUNT

ALONE = Setup(policy={"prefetch": 0})


class Machine(NamedTuple):
    cores: int
    locked_share: float
    overlap_cost: float


def threads_at_work(threads, locked_share):
    """Return how many are not waiting for the lock, on average. It is idle as often as Erlang's loss formula says."""
    load = (1 - locked_share) / locked_share
    idle = 1.0
    for count in range(1, threads + 1):
        idle = load * idle / (count + load * idle)
    return (1 - idle) / locked_share


def simulate(files, traces, setup, machine):
    """Return the seconds that sealing takes. `traces` has, for each file, a sequential run's commands."""
    policy = Policy(BUFFER_BYTES, 2**50, FAN_IN, lookahead=max(4, setup.workers))._replace(**setup.policy)
    scheduler = Scheduler(policy, Account(Ledger(64 * GiB).lease("sealing"), 0), setup.workers)
    scripts = [defaultdict(deque) for _ in files]
    for place, script in enumerate(scripts):
        for step in traces[place % len(traces)]:
            script[type(step[0].command), getattr(step[0].command, "ordinal", None)].append(step)
    now, disk_free, waiting, computing = 0.0, 0.0, {}, {}
    offers = (
        m.JobOffered(job, needs_of(file.committed.size, file.largest_batch, file.has_points))
        for job, file in enumerate(files)
    )
    commands = [command for offer in offers for command in scheduler.handle(offer)]
    while scheduler.jobs:
        for command in commands:
            completion, cpu, wait = scripts[command.job][type(command), getattr(command, "ordinal", None)].popleft()
            disk_free = max(disk_free, now) + wait if wait > cpu / 10 else disk_free  # a sync; the rest is cached
            ready = (disk_free if wait > cpu / 10 else now) + setup.delay_s * isinstance(command, STORAGE)
            waiting[completion._replace(command=command)] = ready, cpu
        count = len(computing)
        speed = threads_at_work(min(count, machine.cores), machine.locked_share) / count if count else 1
        speed /= 1 + machine.overlap_cost * (count > 1)
        step = min([ready - now for ready, _ in waiting.values()] + [left / speed for left in computing.values()])
        now += step
        computing = {completion: left - step * speed for completion, left in computing.items()}
        computing |= {
            completion: waiting.pop(completion)[1]
            for completion in list(waiting)
            if waiting[completion][0] <= now + 1e-9
        }
        done = [completion for completion, left in computing.items() if left <= 1e-9]
        computing = {completion: left for completion, left in computing.items() if left > 1e-9}
        commands = [command for completion in done for command in scheduler.handle(completion)]
    return now


def measure(files, out, setup):
    runs = [seal(files, out, setup)[0] for _ in range(3)]
    return {figure: median(run[figure] for run in runs) for figure in runs[0]}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        out, fitted = Path(scratch, "out"), prepare(Path(scratch, "fitted"), "text", [64, 64, 64, 64], seed=1)
        alone, together = measure(fitted, out, ALONE), measure(fitted, out, Setup(workers=2))
        traces = seal(fitted, out, ALONE)[1]
        machines = [Machine(COUNT, share / 50, max(0, together["cpu"] / alone["cpu"] - 1)) for share in range(1, 51)]
        errors = {one: abs(simulate(fitted, traces, Setup(workers=2), one) - together["seconds"]) for one in machines}
        best = [one for one in machines if errors[one] <= min(errors.values()) + 0.01 * together["seconds"]]
        print(f"fitted: {best[-1]}; locked shares from {best[0].locked_share} fit as well")

        unseen, misses = prepare(Path(scratch, "unseen"), "app", [96, 16, 48, 32], seed=2), []
        unseen_traces = seal(unseen, out, ALONE)[1]
        for setup in (Setup(1), Setup(2), replace(ALONE, workers=2)):
            for delay_s in (0, 0.003):
                delayed = replace(setup, delay_s=delay_s)
                real, guess = (
                    measure(unseen, out, delayed)["seconds"],
                    simulate(unseen, unseen_traces, delayed, best[-1]),
                )
                misses.append(abs(guess / real - 1))
                print(setup.workers, "workers", setup.policy, f"+{delay_s} s: real {real:.3f}, simulated {guess:.3f}")
        print(f"error on runs that it was not fitted to: mean {fmean(misses):.0%}, worst {max(misses):.0%}")

        base = simulate(fitted * 16, traces, ALONE, best[-1])
        for cores in (16, 64):
            gains = [
                base / simulate(fitted * 16, traces, Setup(cores), one._replace(cores=cores))
                for one in (best[-1], best[0])
            ]
            print(f"SIMULATION, {cores} cores and workers: {gains[0]:.1f} to {gains[1]:.1f} times sequential")


if __name__ == "__main__":
    main()
