"""The clock by which data ages. It follows elapsed time, so setting the machine's clock deletes nothing.

Only the wall clock can say how long a store was stopped. That claim is believed gradually, for as long as the wall
clock stands by it, and never beyond what the system's own uptime shows.
"""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ripstop.common.units import SECOND

PROBATION_NS = 600 * SECOND  # after this long a run, a stop of any length is believed
BELIEF_RATE = 10  # until then, a stop of this many times the run so far
STEP_NS = 60 * SECOND  # a smaller change is drift, and not worth a write
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Both go on while the machine sleeps.
UPTIME_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


class ClockState(Struct, frozen=True):
    """What the clock must remember across a stop. All times are in nanoseconds."""

    proven: int = 0  # the store's time, as far as it is certain
    downtime: int = 0  # more that the wall clock claims has passed
    lead: int = 0  # how far the wall clock is ahead of both, by steps that were seen to be no time at all
    boot: str = ""  # names the machine's boot, where the system does
    uptime: int = 0

    def differs_from(self, earlier: "ClockState") -> bool:
        return max(abs(self.lead - earlier.lead), earlier.downtime - self.downtime) > STEP_NS


class SystemTime:
    """The machine's clocks. A test puts others in their place."""

    def wall(self) -> int:
        return time.time_ns()

    def uptime(self) -> int:
        return time.clock_gettime_ns(UPTIME_CLOCK)

    def boot(self) -> str:
        with suppress(OSError):
            return BOOT_ID.read_text().strip()
        return ""


class RetentionClock:
    """The store's time lies between `earliest` and `latest`.

    Data is stamped with the latest and judged by the earliest, so a doubt never makes it older than it is.
    """

    def __init__(self, stored: ClockState, system: SystemTime) -> None:
        self._system = system
        self._boot = system.boot()
        self._started = system.uptime()
        self._proven_at_start = stored.proven or system.wall()
        self._lead_at_start = stored.lead
        self._downtime = max(0, system.wall() - self._proven_at_start - stored.lead)
        if self._boot and self._boot == stored.boot:
            self._downtime = min(self._downtime, stored.downtime + max(0, self._started - stored.uptime))
        self._believed = 0
        self._lock = threading.Lock()

    def earliest(self) -> int:
        return self.state().proven

    def latest(self) -> int:
        state = self.state()
        return state.proven + state.downtime

    def state(self) -> ClockState:
        with self._lock:
            uptime = self._system.uptime()
            running = uptime - self._started
            without_downtime = self._proven_at_start + running
            ahead = self._system.wall() - without_downtime
            still_claimed = max(self._believed, ahead - self._lead_at_start)
            self._downtime = min(self._downtime, still_claimed)
            self._believed = self._downtime
            if running < PROBATION_NS:
                self._believed = min(self._downtime, BELIEF_RATE * running)
            return ClockState(
                proven=without_downtime + self._believed,
                downtime=self._downtime - self._believed,
                lead=max(0, ahead - self._downtime),
                boot=self._boot,
                uptime=uptime,
            )
