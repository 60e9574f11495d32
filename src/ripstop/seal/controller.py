"""Decides how many sealing tasks may run at once. It moves one at a time, and only on what has lasted."""

from typing import NamedTuple

SAMPLE_EVERY_S = 0.25
STALE_S = 1.0
SAMPLES_TO_GROW, SAMPLES_TO_SHRINK = 3, 2
# Between each pair of thresholds nothing changes, so that the controller does not hunt.
CALM_ACK_S, SLOW_ACK_S = 0.05, 0.1
CALM_IO, HEAVY_IO = 0.25, 0.5
SPARE_CORES = 1.0  # workers share Python's lock, so one more is worth its CPU only on a core that is idle


class Sample(NamedTuple):
    seconds: float  # that it covers
    demand: bool  # work was waiting for a worker
    idle_cores: float
    ack_s: float  # the slowest commit
    io_share: float  # of the machine's time, that went to waiting for a disk


class Controller:
    def __init__(self, workers_max: int) -> None:
        self.workers = 1
        self._workers_max = workers_max
        self._trend = 0  # samples in a row that asked for more workers, or below zero for fewer

    def observe(self, sample: Sample) -> int:
        """Return how many workers there should now be."""
        pressed = sample.ack_s > SLOW_ACK_S or sample.io_share > HEAVY_IO
        calm = sample.ack_s < CALM_ACK_S and sample.io_share < CALM_IO and sample.idle_cores >= SPARE_CORES
        if pressed:
            self._trend = min(self._trend, 0) - 1
        elif sample.demand and calm and sample.seconds <= STALE_S:
            self._trend = max(self._trend, 0) + 1
        else:
            self._trend = 0
        if self._trend == SAMPLES_TO_GROW:
            self.workers = min(self._workers_max, self.workers + 1)
            self._trend = 0
        elif self._trend == -SAMPLES_TO_SHRINK:
            self.workers = max(1, self.workers - 1)
            self._trend = 0
        return self.workers
