"""Samples a host, under the names of OpenTelemetry's semantic conventions."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from ripstop.collect.points import COUNTER, GAUGE, LEVEL, Point, metrics_of
from ripstop.otlp.write import request_of

CPU_MODES = {"user": "user", "system": "system", "nice": "nice", "idle": "idle", "iowait": "iowait", "steal": "steal"}
CPU_MODES |= {"irq": "interrupt", "softirq": "softirq"}
PROCESSES_MAX = 20  # of the busiest, and as many of the largest
# Each container and snap has its own of these.
PASSING_DEVICES = ("loop", "ram", "veth", "cali", "lxc")


class Host:
    def __init__(self, node: str) -> None:
        self._resource = {"service.name": "host", "host.name": node, "os.type": sys.platform}
        self._booted_s = psutil.boot_time()
        self._cpu_s: dict[str, float] = {}
        self._process_cpu: dict[psutil.Process, tuple[float, float]] = {}  # seconds used, and when

    def sample(self, with_processes: bool) -> bytes:
        """A part that this host does not show, as in some containers, is left out."""
        now, points = time.time_ns(), list[Point]()
        self._process_cpu = self._process_cpu if with_processes else {}
        for part in (self._cpu, _memory, _disks, _filesystems, _network, *[self._processes] * with_processes):
            with suppress(OSError, psutil.Error, NotImplementedError):
                points += part()
        return request_of(self._resource, metrics_of(points, now, self._booted_s))

    def _cpu(self) -> Iterator[Point]:
        times, before = psutil.cpu_times()._asdict(), self._cpu_s
        self._cpu_s = {mode: times[field] for field, mode in CPU_MODES.items() if field in times}
        spent = {mode: max(0, self._cpu_s[mode] - seconds) for mode, seconds in before.items()}
        for mode, seconds in self._cpu_s.items():
            yield Point("system.cpu.time", "s", COUNTER, seconds, {"cpu.mode": mode})
            if total := sum(spent.values()):
                yield Point("system.cpu.utilization", "1", GAUGE, spent[mode] / total, {"cpu.mode": mode})
        yield Point("system.cpu.logical.count", "{cpu}", LEVEL, os.cpu_count() or 1)
        for minutes, load in zip((1, 5, 15), os.getloadavg(), strict=True):
            yield Point(f"system.cpu.load_average.{minutes}m", "{thread}", GAUGE, load)
        yield Point("system.uptime", "s", GAUGE, float(round(time.time() - self._booted_s)))

    def _processes(self) -> Iterator[Point]:
        """Command lines are never read: they often hold secrets."""
        before, self._process_cpu, found = self._process_cpu, {}, []
        for process in psutil.process_iter(["name", "cpu_times", "memory_info", "create_time"]):
            if None not in (info := process.info).values():
                used, now = self._process_cpu[process] = sum(info["cpu_times"][:2]), time.monotonic()
                used_before, then = before.get(process, (used, 0))
                share = (used - used_before) / (now - then) / (os.cpu_count() or 1)
                found.append((share, info["memory_info"].rss, process))
        for share, resident, process in {
            one for by in (0, 1) for one in sorted(found, key=lambda it: -it[by])[:PROCESSES_MAX]
        }:
            info = process.info
            labels = {"process.pid": process.pid, "process.executable.name": info["name"]}
            yield Point("process.memory.usage", "By", LEVEL, resident, labels, info["create_time"])
            if process in before:
                yield Point("process.cpu.utilization", "1", GAUGE, share, labels)
            for mode, seconds in zip(("user", "system"), info["cpu_times"], strict=False):
                yield Point("process.cpu.time", "s", COUNTER, seconds, labels | {"cpu.mode": mode}, info["create_time"])


def _memory() -> Iterator[Point]:
    memory, swap = psutil.virtual_memory(), psutil.swap_memory()
    states = {state: getattr(memory, state) for state in ("free", "buffers", "cached") if hasattr(memory, state)}
    yield Point("system.memory.limit", "By", LEVEL, memory.total)
    for state, size in (states | {"used": max(0, memory.total - sum(states.values()))}).items():
        yield Point("system.memory.usage", "By", LEVEL, size, {"system.memory.state": state})
        yield Point("system.memory.utilization", "1", GAUGE, size / memory.total, {"system.memory.state": state})
    for state in ("used", "free") if swap.total else ():
        yield Point("system.paging.usage", "By", LEVEL, getattr(swap, state), {"system.paging.state": state})


def _disks() -> Iterator[Point]:
    for device, counts in psutil.disk_io_counters(perdisk=True).items():
        is_partition = os.path.exists(f"/sys/class/block/{device}/partition")  # its disk counts it too
        if counts.read_count + counts.write_count and not (is_partition or device.startswith(PASSING_DEVICES)):
            for direction in ("read", "write"):
                labels = {"system.device": device, "disk.io.direction": direction}
                yield Point("system.disk.io", "By", COUNTER, getattr(counts, f"{direction}_bytes"), labels)
                yield Point(
                    "system.disk.operations", "{operation}", COUNTER, getattr(counts, f"{direction}_count"), labels
                )
            if hasattr(counts, "busy_time"):
                yield Point("system.disk.io_time", "s", COUNTER, counts.busy_time / 1000, {"system.device": device})


def _filesystems() -> Iterator[Point]:
    """Only local ones are asked, since a remote one can hang."""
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
        if counts.packets_recv + counts.packets_sent and not interface.startswith(PASSING_DEVICES):
            for direction, (size, packets, errors, dropped) in {
                "receive": (counts.bytes_recv, counts.packets_recv, counts.errin, counts.dropin),
                "transmit": (counts.bytes_sent, counts.packets_sent, counts.errout, counts.dropout),
            }.items():
                labels = {"network.interface.name": interface, "network.io.direction": direction}
                yield Point("system.network.io", "By", COUNTER, size, labels)
                yield Point("system.network.packet.count", "{packet}", COUNTER, packets, labels)
                yield Point("system.network.errors", "{error}", COUNTER, errors, labels)
                yield Point("system.network.packet.dropped", "{packet}", COUNTER, dropped, labels)
