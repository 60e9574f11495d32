"""Carries out the scheduler's commands on real files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ripstop.journal.file import JournalFile
from ripstop.memory.cache import Cache
from ripstop.seal import messages as m
from ripstop.seal.build import BUFFER_BYTES, Build, Output, Phase
from ripstop.seal.messages import Command, Receipt
from ripstop.segment.manifest import Manifest
from ripstop.system.disk import Disk


@dataclass
class Attempt:
    build: Build
    phases: Iterator[Phase]
    phase: Phase | None = None
    tasks: dict[int, Iterator[Output]] = field(default_factory=dict)  # by ordinal, as are outputs
    outputs: dict[int, Any] = field(default_factory=dict)


@dataclass
class Effects:
    """Commands that the scheduler lets run together touch different things, so nothing here needs a lock."""

    disk: Disk
    cache: Cache
    segments: Path
    checkpoint: Callable[[JournalFile, Manifest], None]
    delete: Callable[[JournalFile], None]
    files: dict[int, JournalFile] = field(default_factory=dict)
    buffers: dict[int, memoryview] = field(default_factory=dict)  # by the pool's slot
    attempts: dict[int, Attempt] = field(default_factory=dict)
    manifests: dict[int, Manifest] = field(default_factory=dict)

    def perform(self, command: Command) -> Receipt:
        file = command.file
        match command:
            case m.StartPhase():
                return self._start_phase(command)
            case m.PublishSegment():
                self.attempts[file].build.publish()
                self.manifests[file] = self.attempts.pop(file).build.manifest
            case m.DiscardAttempt():
                if attempt := self.attempts.pop(file, None):
                    attempt.build.discard()
            case m.WriteCheckpoint():
                self.checkpoint(self.files[file], self.manifests[file])
            case m.DeleteJournalFile():
                self.delete(self.files[file])
                del self.files[file], self.manifests[file]
            case _:
                return self._flow(self.attempts[file], command)
        return Receipt(command)

    def _start_phase(self, command: m.StartPhase) -> Receipt:
        if command.file not in self.attempts:
            build = Build(self.disk, self.cache, self.files[command.file], self.segments, careful=command.attempt > 0)
            self.attempts[command.file] = Attempt(build, build.phases())
        attempt = self.attempts[command.file]
        attempt.phase = None
        phase = attempt.phase = next(attempt.phases, None)
        return Receipt(command, phase is not None, runs=phase.sorter.close() if phase and phase.sorter else 0)

    def _flow(self, attempt: Attempt, command: Command) -> Receipt:
        phase = attempt.phase
        assert phase
        match command:
            case m.MergeRuns(count=count) if phase.sorter:
                phase.sorter.merge(count)
            case m.ReadChunk(ordinal=ordinal, buffer=(slot, _)):
                if slot not in self.buffers:
                    self.buffers[slot] = np.empty(BUFFER_BYTES, np.uint8).data
                if (chunk := phase.read(self.buffers[slot])) is not None:
                    attempt.tasks[ordinal] = phase.transform(chunk)
                    return Receipt(command, more=True)
            case m.RunTask(ordinal=ordinal):
                attempt.outputs[ordinal], size, more = next(attempt.tasks[ordinal])
                if not more:
                    del attempt.tasks[ordinal]
                return Receipt(command, more, size)
            case m.WriteOutput(ordinal=ordinal):
                phase.write(attempt.outputs.pop(ordinal))
        return Receipt(command)

    def keep_buffers(self, count: int) -> None:
        for slot in [slot for slot in list(self.buffers) if slot >= count]:
            del self.buffers[slot]
