"""Paired trials, in random order, of one mechanism of the sealer at a time. docs/sealing.md gives the verdicts.

For a margin M, a pair gives D = candidate - M * control, and the null is that D's mean lies on the wrong side of zero.
It is tested with a one-sided t bound, and Holm's rule holds the whole family to 5%. The number of pairs is fixed here.
"""

import random
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from scipy.stats import ttest_1samp

from lab.rig import Setup, prepare, seal
from ripstop.limits import MiB
from ripstop.seal.scheduler import Scheduler

PAIRS, ALPHA, DELAYS_S = 8, 0.05, (0, 0.003)
SAME_SPEED = 0.95


class FixedGroups(Scheduler):
    """Files start in groups, one for each worker, and a group waits for its slowest."""

    def _start(self, job):
        if not any(other.active and other.ordinal for other in self.jobs):
            super()._start(job)


class FirstComeFirstServed(Scheduler):
    """The file that has waited longest goes next, however far it is from the oldest."""

    def _choose(self, ready):
        return super()._choose(sorted(ready, key=lambda job: -job.passed_over))


class Hypothesis(NamedTuple):
    name: str
    figure: str
    margin: float
    candidate: Setup
    control: Setup
    higher_is_better: bool = False


SORTS = {(size, k): Setup(run_bytes=size * MiB // 4, policy={"fan_in": k}) for size in (1, 4, 32) for k in (2, 16)}
PULL = Setup(workers=2)
HYPOTHESES = [
    Hypothesis("leased views copy less", "copied", 0.8, Setup(), Setup(copying=True)),
    Hypothesis("prefetch", "throughput", 1.1, Setup(), Setup(policy={"prefetch": 0}), True),
    Hypothesis("pull tasks", "throughput", 1.1, PULL, replace(PULL, scheduler=FixedGroups), True),
    Hypothesis("adaptive admission", "backlog area", 0.8, Setup(adaptive=True), PULL),
    Hypothesis(
        "oldest first",
        "backlog area",
        0.8,
        PULL,
        replace(PULL, scheduler=FirstComeFirstServed, policy={"lookahead": 99}),
    ),
    Hypothesis("cheaper at equal speed", "cpu", 0.9, Setup(), PULL),
]


def trial(hypothesis, delay_s, files, folder, rng):
    results = {"candidate": [], "control": []}
    for _ in range(PAIRS):
        for arm in rng.sample(list(results), 2):
            results[arm].append(seal(files, folder, replace(getattr(hypothesis, arm), delay_s=delay_s))[0])
    return results


def judge(hypothesis, results):
    """Return the p-value, the one-sided bound on the ratio, and whether the candidate did measurable harm."""
    candidate, control = ([run[hypothesis.figure] for run in results[arm]] for arm in ("candidate", "control"))
    better, worse = ("greater", "less") if hypothesis.higher_is_better else ("less", "greater")
    test = ttest_1samp(
        [a - hypothesis.margin * b for a, b in zip(candidate, control, strict=True)], 0, alternative=better
    )
    bound = test.confidence_interval(1 - ALPHA)[not hypothesis.higher_is_better] / fmean(control) + hypothesis.margin
    harm = ttest_1samp([a - b for a, b in zip(candidate, control, strict=True)], 0, alternative=worse).pvalue < ALPHA
    p = test.pvalue
    if hypothesis.figure == "cpu":  # it must also be shown to be as fast
        speeds = [a["throughput"] - SAME_SPEED * b["throughput"] for a, b in zip(*results.values(), strict=True)]
        p = max(p, ttest_1samp(speeds, 0, alternative="greater").pvalue)
    return p, bound, harm


def holm(p_values):
    rejected = set()
    for rank, (key, p) in enumerate(sorted(p_values.items(), key=lambda item: item[1])):
        if not p <= ALPHA / (len(p_values) - rank):
            break
        rejected.add(key)
    return rejected


def pareto_frontier(costs):
    def dominated(mine):
        return any(other != mine and all(a <= b for a, b in zip(other, mine, strict=True)) for other in costs.values())

    return [name for name, cost in costs.items() if not dominated(cost)]


def mean(runs, figure):
    return fmean(run[figure] for run in runs)


def main():
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        out, pilot = Path(scratch, "out"), prepare(Path(scratch, "pilot"), "text", [12], seed=1)
        files = prepare(Path(scratch, "journal"), "text", [24, 4, 4, 12, 4], seed=2)
        least_io = min(SORTS.values(), key=lambda setup: seal(pilot, out, setup)[0]["io"])
        hypotheses = [*HYPOTHESES, Hypothesis("run size and fan-in", "io", 1.1, Setup(), least_io)]
        trials = {
            (place, delay): trial(one, delay, files, out, rng)
            for place, one in enumerate(hypotheses)
            for delay in DELAYS_S
        }
        verdicts = {key: judge(hypotheses[key[0]], results) for key, results in trials.items()}
        supported = holm({key: p for key, (p, *_) in verdicts.items()})
        print("| Hypothesis | Delay | Figure | Needs | Ratio | Bound | Verdict | CPU ratio |\n" + "|---" * 8 + "|")
        for (place, delay), (_, bound, harm) in verdicts.items():
            one, (candidate, control) = hypotheses[place], trials[place, delay].values()
            verdict = "supported" if (place, delay) in supported else "harm" if harm else "not shown"
            ratio, cpu = (mean(candidate, figure) / mean(control, figure) for figure in (one.figure, "cpu"))
            needs = f"{'>' if one.higher_is_better else '<'} {one.margin}"
            cells = one.name, f"{delay * 1e3:g} ms", one.figure, needs, f"{ratio:.2f}", f"{bound:.2f}", verdict
            print("|", " | ".join(cells), f"| {cpu:.2f} |")
        for delay in DELAYS_S:
            costs = {}
            for workers, prefetch in ((1, 0), (1, 2), (2, 0), (2, 2)):
                runs = [
                    seal(files, out, Setup(workers, False, delay, policy={"prefetch": prefetch}))[0] for _ in range(3)
                ]
                costs[f"{workers} workers, prefetch {prefetch}"] = tuple(
                    round(mean(runs, f), 2) for f in ("backlog area", "cpu")
                )
            print(
                f"delay {delay * 1e3:g} ms, (MiB-seconds, CPU seconds): {costs}\n  frontier: {pareto_frontier(costs)}"
            )


if __name__ == "__main__":
    main()
