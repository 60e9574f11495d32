"""Drives the scheduler with threads and a clock."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil

from ripstop.errors import Unavailable, reason_of
from ripstop.journal.file import JournalFile
from ripstop.seal import messages as m
from ripstop.seal.build import needs_of
from ripstop.seal.controller import SAMPLE_EVERY_S, Controller, Sample
from ripstop.seal.effects import Effects
from ripstop.seal.scheduler import Scheduler, Stage, State
from ripstop.system import cores

WORKERS_MAX = min(cores.COUNT, 8)
IDLE_CORES_TO_PREFETCH = 0.5
RETRY_S = 5
log = logging.getLogger(__name__)


class Sealer:
    def __init__(self, scheduler: Scheduler, effects: Effects, controller: Controller | None) -> None:
        self.scheduler, self._effects, self._controller = scheduler, effects, controller
        self._changed = threading.Condition()
        self._threads = ThreadPoolExecutor(3 * WORKERS_MAX + 1, "seal")  # a read, a task and a write for each worker
        self._retries: dict[m.Command, float] = {}
        self._errors: dict[int, str] = {}
        self._counted_until, self._newest_file = time.monotonic(), 0
        self._awaited = 0  # someone has asked for the Batches below this to be sealed
        self.failures, self.backlog_bytes, self._byte_seconds, self.slowest_ack_s = 0, 0, 0.0, 0.0
        self.workers = scheduler.workers  # not counting the spare one
        self._allow()
        self._ticker = threading.Thread(target=self._tick, name="seal-controller", daemon=True)
        self._ticker.start()

    @property
    def error(self) -> str | None:
        return next(iter(list(self._errors.values())), None)

    @property
    def byte_seconds(self) -> float:
        """The backlog's area so far."""
        return self._byte_seconds + self.backlog_bytes * (time.monotonic() - self._counted_until)

    def offer(self, closed: Sequence[JournalFile]) -> None:
        with self._changed:
            for file in closed:
                if file.first_batch > self._newest_file:
                    self._effects.files[file.first_batch], self._newest_file = file, file.first_batch
                    self._submit(self._handle(m.FileClosed(file.first_batch, self._within_budget(needs_of(file)))))

    def _within_budget(self, needs: m.Needs) -> m.Needs:
        """A file that was written under a larger budget must still be sealed, so it gets all that there is."""
        room = self.scheduler.account.lease.ledger.budget - self.scheduler.policy.buffer_bytes
        workspace = min(needs.workspace, room // 2) if needs.workspace + needs.chunk > room else needs.workspace
        return needs._replace(workspace=workspace, chunk=min(needs.chunk, room - workspace))

    def drain(self, next_batch: int) -> None:
        """Return once no file that was offered holds a Batch below this number."""
        with self._changed:
            failures = self.failures
            self._retry(until=float("inf"))
            self._awaited = max(self._awaited, next_batch)
            self._allow()
            while self._holds_below(next_batch):
                if self.failures > failures or self.scheduler.cancelled:
                    raise Unavailable(self.error or "the store is closing")
                self._changed.wait()

    def _holds_below(self, batch: int) -> bool:
        return any(job.file < batch for job in self.scheduler.jobs[:1])

    def _allow(self, idle_cores: float = 0) -> None:
        """A spare worker, or else prefetching, costs up to a tenth more CPU. So it needs a reason."""
        awaited, queued = self._holds_below(self._awaited), len(self.scheduler.jobs) > 1
        spare = awaited and queued and self._controller is not None and self.workers < WORKERS_MAX
        hurried = awaited or (queued and idle_cores >= IDLE_CORES_TO_PREFETCH)
        self._submit(self._handle(m.Allowance(self.workers + spare, hurried and not spare)))

    def stop(self) -> None:
        with self._changed:
            self._submit(self._handle(m.Cancellation()))
            self._changed.wait_for(lambda: all(c in self._retries for job in self.scheduler.jobs for c in job.issued))
        self._threads.shutdown()
        self._ticker.join()

    def _handle(self, event: m.Event) -> list[m.Command]:
        """Return the commands that need a thread. The caller holds the lock."""
        scheduler, files = self.scheduler, len(self.scheduler.jobs)
        commands = []
        for command in scheduler.handle(event):
            if not isinstance(command, m.WaitToRetry):
                commands.append(command)
            elif command.attempt > 1:
                self._retries[command] = time.monotonic() + RETRY_S
            else:  # a first failure may only mean that the file needs a careful build
                commands += self._handle(m.Receipt(command))
        self._effects.keep_buffers(len(scheduler.pool.slots))
        if len(scheduler.jobs) != files:
            self._byte_seconds, self._counted_until = self.byte_seconds, time.monotonic()
            self.backlog_bytes = sum(job.needs.size for job in scheduler.jobs)
        if len(scheduler.jobs) != files or scheduler.cancelled or isinstance(event, m.Failure):
            self._changed.notify_all()
        return commands

    def _submit(self, commands: list[m.Command]) -> None:
        for command in commands:
            self._threads.submit(self._work, command)

    def _work(self, command: m.Command) -> None:
        """A thread goes on with the first command that its own receipt allows, whose data is in its core's cache."""
        while commands := self._carry_out(command):
            command = commands[0]
            self._submit(commands[1:])

    def _carry_out(self, command: m.Command) -> list[m.Command]:
        """Return those that it allows."""
        try:
            event: m.Event = self._effects.perform(command)
        except Exception as error:
            event = m.Failure(command)
            if command.attempt:
                self._report(command, error)
        with self._changed:
            if event == m.Receipt(command) and isinstance(command, m.DeleteJournalFile):
                self._errors.pop(command.file, None)
            return self._handle(event)

    def _report(self, command: m.Command, error: Exception) -> None:
        message = f"sealing {self._effects.files[command.file].name} failed: {reason_of(error)}"
        log.error(
            "%s; it stays in the journal, and will be tried again", message, exc_info=not isinstance(error, OSError)
        )
        with self._changed:
            self._errors[command.file], self.failures = message, self.failures + 1

    def _retry(self, until: float) -> None:
        for command in [command for command, due in self._retries.items() if due <= until]:
            del self._retries[command]
            self._submit(self._handle(m.Receipt(command)))

    def _tick(self) -> None:
        with self._changed:
            while True:
                self._changed.wait_for(lambda: self.scheduler.jobs or self.scheduler.cancelled)
                began, before, self.slowest_ack_s = time.monotonic(), psutil.cpu_times(), 0.0
                if self._changed.wait_for(lambda: self.scheduler.cancelled, SAMPLE_EVERY_S):
                    return
                seconds, after, jobs = time.monotonic() - began, psutil.cpu_times(), self.scheduler.jobs
                demand = any(
                    job.state is State.WAITING or any(c.stage is Stage.READY for c in job.chunks) for job in jobs
                )
                waited = getattr(after, "iowait", 0) - getattr(before, "iowait", 0)
                sample = Sample(
                    seconds,
                    demand,
                    (after.idle - before.idle) / seconds,
                    self.slowest_ack_s,
                    waited / seconds / psutil.cpu_count(),
                )
                if self._controller:
                    self.workers = self._controller.observe(sample)
                self._allow(sample.idle_cores)
                self._retry(until=time.monotonic())
