"""Samples a host, under the names of OpenTelemetry's semantic conventions."""

import heapq
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ripstop.collect.points import COUNTER, GAUGE, LEVEL, Point, metrics_of
from ripstop.common.units import SECOND
from ripstop.otlp.write import request_of

CPU_MODES = {"user": "user", "system": "system", "nice": "nice", "idle": "idle", "iowait": "iowait", "steal": "steal"}
CPU_MODES |= {"irq": "interrupt", "softirq": "softirq"}
PROCESSES_MAX = 20  # of the busiest, and as many of the largest
# Each container and snap has its own of these.
SHORT_LIVED_DEVICES = ("loop", "ram", "veth", "cali", "lxc")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # on Linux, only the first counts sleep


class CpuReading(NamedTuple):
    used_s: float
    at: float


class Boot(NamedTuple):
    """When the host started. The kernel works that out from the clock, so its answer moves when the clock is set."""

    id: str  # empty where the system has none
    time_s: float

    @classmethod
    def current(cls, known: "Boot | None" = None) -> "Boot":
        """Return the boot that is known if it is still this one, and does not lie ahead of the clock."""
        boot_id = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
        if known and boot_id and known.id == boot_id and known.time_s <= time.time():
            return known
        return cls(boot_id, psutil.boot_time())


class Host:
    """Takes samples, and keeps the CPU times of the last, from which utilisation is worked out."""

    def __init__(self, node: str, known_boot: Boot | None = None) -> None:
        self.boot = Boot.current(known_boot)
        self._resource = {"service.name": "host", "host.name": node, "os.type": sys.platform}
        self._cpu_s: dict[str, float] = {}
        self._process_cpu: dict[psutil.Process, CpuReading] = {}

    def sample(self, with_processes: bool) -> bytes:
        """Return a request of metrics. A part that this host does not show, as in some containers, is left out."""
        now = time.time_ns()
        if self.boot.time_s * SECOND > now:  # the clock was set back, and every point would pass for a restart
            self.boot = Boot.current()
        parts = [self._cpu, _memory, _disks, _filesystems, _network]
        if with_processes:
            parts.append(self._processes)
        else:
            self._process_cpu = {}
        points: list[Point] = []
        for part in parts:
            with suppress(OSError, psutil.Error, NotImplementedError):
                points += part()
        return request_of(self._resource, metrics_of(points, now, self.boot.time_s))

    def _cpu(self) -> Iterator[Point]:
        times = psutil.cpu_times()._asdict()
        before = self._cpu_s
        self._cpu_s = {mode: times[field] for field, mode in CPU_MODES.items() if field in times}
        spent = {mode: max(0, self._cpu_s[mode] - seconds) for mode, seconds in before.items()}
        for mode, seconds in self._cpu_s.items():
            yield Point("system.cpu.time", "s", COUNTER, seconds, {"cpu.mode": mode})
            if total := sum(spent.values()):
                yield Point("system.cpu.utilization", "1", GAUGE, spent[mode] / total, {"cpu.mode": mode})
        yield Point("system.cpu.logical.count", "{cpu}", LEVEL, os.cpu_count() or 1)
        for minutes, load in zip((1, 5, 15), os.getloadavg(), strict=True):
            yield Point(f"system.cpu.load_average.{minutes}m", "{thread}", GAUGE, load)
        yield Point("system.uptime", "s", GAUGE, float(round(time.clock_gettime(UPTIME_CLOCK))))

    def _processes(self) -> Iterator[Point]:
        """Yield the points of the busiest and the largest. Command lines are never read: they often hold secrets."""
        before = self._process_cpu
        self._process_cpu = {}
        shares: dict[psutil.Process, float] = {}
        for process in psutil.process_iter(["name", "cpu_times", "memory_info", "create_time"]):
            if None in process.info.values():
                continue
            times = process.info["cpu_times"]
            self._process_cpu[process] = now = CpuReading(times.user + times.system, time.monotonic())
            then = before.get(process, CpuReading(now.used_s, 0))
            shares[process] = (now.used_s - then.used_s) / (now.at - then.at) / (os.cpu_count() or 1)
        busiest = heapq.nlargest(PROCESSES_MAX, shares, key=lambda process: shares[process])
        largest = heapq.nlargest(PROCESSES_MAX, shares, key=lambda process: process.info["memory_info"].rss)
        for process in {*busiest, *largest}:
            info = process.info
            started_s = info["create_time"]
            labels = {"process.pid": process.pid, "process.executable.name": info["name"]}
            yield Point("process.memory.usage", "By", LEVEL, info["memory_info"].rss, labels, started_s)
            if process in before:
                yield Point("process.cpu.utilization", "1", GAUGE, shares[process], labels)
            for mode in ("user", "system"):
                seconds = getattr(info["cpu_times"], mode)
                yield Point("process.cpu.time", "s", COUNTER, seconds, labels | {"cpu.mode": mode}, started_s)


def _memory() -> Iterator[Point]:
    memory = psutil.virtual_memory()
    swap = psutil.swap_memory()
    states = {state: getattr(memory, state) for state in ("free", "buffers", "cached") if hasattr(memory, state)}
    yield Point("system.memory.limit", "By", LEVEL, memory.total)
    for state, size in (states | {"used": max(0, memory.total - sum(states.values()))}).items():
        yield Point("system.memory.usage", "By", LEVEL, size, {"system.memory.state": state})
        yield Point("system.memory.utilization", "1", GAUGE, size / memory.total, {"system.memory.state": state})
    if swap.total:
        for state in ("used", "free"):
            yield Point("system.paging.usage", "By", LEVEL, getattr(swap, state), {"system.paging.state": state})


def _disks() -> Iterator[Point]:
    for device, counts in psutil.disk_io_counters(perdisk=True).items():
        is_partition = os.path.exists(f"/sys/class/block/{device}/partition")  # its disk counts it too
        if counts.read_count + counts.write_count and not (is_partition or device.startswith(SHORT_LIVED_DEVICES)):
            for direction in ("read", "write"):
                labels = {"system.device": device, "disk.io.direction": direction}
                yield Point("system.disk.io", "By", COUNTER, getattr(counts, f"{direction}_bytes"), labels)
                yield Point(
                    "system.disk.operations", "{operation}", COUNTER, getattr(counts, f"{direction}_count"), labels
                )
            if hasattr(counts, "busy_time"):
                yield Point("system.disk.io_time", "s", COUNTER, counts.busy_time / 1000, {"system.device": device})


def _filesystems() -> Iterator[Point]:
    """Yield the points of local filesystems. A remote one can hang."""
    mounts = {mount.device: mount for mount in reversed(psutil.disk_partitions()) if mount.fstype != "squashfs"}
    for device, mount in mounts.items():
        with suppress(OSError):
            usage = psutil.disk_usage(mount.mountpoint)
            labels = {"system.device": device, "system.filesystem.mountpoint": mount.mountpoint}
            labels["system.filesystem.type"] = mount.fstype
            states = {"used": usage.used, "free": usage.free, "reserved": usage.total - usage.used - usage.free}
            for state, size in states.items():
                yield Point("system.filesystem.usage", "By", LEVEL, size, labels | {"system.filesystem.state": state})
            yield Point(
                "system.filesystem.utilization", "1", GAUGE, usage.used / max(1, usage.used + usage.free), labels
            )


def _network() -> Iterator[Point]:
    for interface, counts in psutil.net_io_counters(pernic=True).items():
        if counts.packets_recv + counts.packets_sent and not interface.startswith(SHORT_LIVED_DEVICES):
            for direction, (size, packets, errors, dropped) in {
                "receive": (counts.bytes_recv, counts.packets_recv, counts.errin, counts.dropin),
                "transmit": (counts.bytes_sent, counts.packets_sent, counts.errout, counts.dropout),
            }.items():
                labels = {"network.interface.name": interface, "network.io.direction": direction}
                yield Point("system.network.io", "By", COUNTER, size, labels)
                yield Point("system.network.packet.count", "{packet}", COUNTER, packets, labels)
                yield Point("system.network.errors", "{error}", COUNTER, errors, labels)
                yield Point("system.network.packet.dropped", "{packet}", COUNTER, dropped, labels)
