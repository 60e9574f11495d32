"""The agent's pulse. It sends the host's metrics, or else an empty Batch, so that quiet differs from dead."""

import logging
import time

from ripstop.agent.config import Config
from ripstop.agent.spool import Spool
from ripstop.collect.host import Host
from ripstop.common.units import SECOND
from ripstop.limits import FOCUS_S_MAX
from ripstop.otlp.batch import Signal

KEY = "sampled"
FOCUS_INTERVAL_S = 1
log = logging.getLogger(__name__)


class Sampler:
    def __init__(self, spool: Spool, config: Config) -> None:
        self._spool, self._config, self._host, self._focus_until = spool, config, Host(config.node), 0.0

    def focus(self, seconds: float) -> None:
        if self._config.allow_focus:
            if seconds and time.monotonic() > self._focus_until:
                log.info("the server asks for a focus of %.0f s", seconds)
            self._focus_until = time.monotonic() + min(seconds, FOCUS_S_MAX)

    def run(self) -> None:
        spool, config = self._spool, self._config
        last, excuse = spool.get(KEY, int), "the agent was not running"
        interval_s: float = FOCUS_INTERVAL_S  # utilisation needs a second sample, so that comes soon
        while True:
            began, now = time.monotonic(), time.time_ns()
            if last and not excuse and now - last > 3 * config.interval_s * SECOND:
                excuse = "the agent was held up, or its host asleep"
            focused = began < self._focus_until
            payload = self._host.sample(focused) if config.host_metrics or focused else b""
            gaps = [spool.gap(excuse, last, Signal.metrics)] if last and excuse and config.host_metrics else []
            if spool.put(Signal.metrics, payload, gaps, {KEY: now if config.host_metrics else None}):
                last, excuse = now, ""
            else:
                last, excuse = last or now, excuse or "the spool was full, so no samples were taken"
            while time.monotonic() < began + interval_s:
                if spool.stopping.wait(min(FOCUS_INTERVAL_S, began + interval_s - time.monotonic())):
                    return
                if time.monotonic() < self._focus_until:
                    break
            interval_s = config.interval_s
