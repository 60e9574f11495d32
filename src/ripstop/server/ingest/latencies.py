"""A histogram of how long something took."""

from bisect import bisect_left

BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Latencies:
    """Counts durations by bucket, with one more bucket for those past the last bound."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_S) + 1)
        self.total_s = 0.0
        self._slowest_s = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.total_s += seconds
        if seconds > self._slowest_s:
            self._slowest_s = seconds

    def take_slowest(self) -> float:
        """Return the longest duration since this was last called."""
        slowest_s = self._slowest_s
        self._slowest_s = 0.0
        return slowest_s
