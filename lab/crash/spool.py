"""One seed's history of an agent's spool: several lives, each begun from a crash in the last.

The real spool, batcher and delivery run on a simulated disk, against a model of the server that refuses large Batches
and loses some of its answers. Before every change to the disk, a copy of it loses power and is delivered to its end.
Run as a program, it goes through seeds until enough crashes have been checked.
"""

import argparse
import logging
import random
import re
import shutil
import tempfile
from collections import Counter
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import msgspec

from lab.crash.disk import FAULTS, Fault, SimulatedDisk, call_site
from lab.crash.image import Folder
from lab.crash.simulation import Broken, require
from ripstop.agent.batcher import Batcher
from ripstop.agent.delivery import Delivery
from ripstop.agent.gaps import GapKeeper
from ripstop.agent.spool import Spool
from ripstop.common.units import SECOND
from ripstop.errors import Conflict, RipstopError, TooLarge, Unreachable
from ripstop.otlp.batch import Signal
from ripstop.otlp.write import any_value, request_of, sized, wide
from ripstop.protocol.shipment import Gap, Origin, Receipt, Shipment

LIVES, TURNS = 5, 8
SPOOL_BYTES, REQUEST_BYTES_MAX = 6000, 200
FIRST_LINE_TIME, NOW = 1_700_000_000 * SECOND, 1_800_000_000 * SECOND
POSITION = "position"
LOST_ANSWER_ODDS, POWER_LOSS_ODDS = 0.2, 0.4
DRAWS_AFTER_A_SKIP = 3


class Line(NamedTuple):
    source: str  # a "file" can be read again from its position, whereas a "relay" sends each line once
    number: int

    @property
    def time(self) -> int:
        return FIRST_LINE_TIME + self.number * SECOND


def request_for(lines: list[Line]) -> bytes:
    records = (wide(1, line.time) + sized(5, any_value(f"<{line.source} {line.number}>".ljust(40))) for line in lines)
    return request_of({}, b"".join(sized(2, record) for record in records))


@dataclass
class World:
    """All that outlives an agent, apart from its disk."""

    file_lines: int = 0
    relay_lines: int = 0
    acknowledged: set[Line] = field(default_factory=set)  # by the relay
    marks: dict[str, str] = field(default_factory=dict)
    stored: Counter[Line] = field(default_factory=Counter)
    gaps: list[Gap] = field(default_factory=list)
    disk_has_failed: bool = False


@dataclass
class ModelServer:
    """A link to a server that keeps streams as the store does."""

    world: World
    rng: random.Random
    lost_answer_odds: float = 0

    def call(self, name: str, request: dict[str, Any], method: str = "POST") -> bytes:
        return msgspec.json.encode(self.world.marks)

    def send(self, shipments: list[Shipment]) -> Receipt:
        world = self.world
        if any(len(shipment.payload) > REQUEST_BYTES_MAX for shipment in shipments):
            raise TooLarge("too large")
        for shipment in shipments:
            origin = shipment.origin
            if world.marks.get(origin.stream, "") != origin.previous:
                raise Conflict("the stream stands elsewhere")
            world.marks[origin.stream] = shipment.numbered()
            world.gaps += origin.gaps
            for source, number in re.findall(rb"<(file|relay) (\d+)>", shipment.payload):
                world.stored[Line(source.decode(), int(number))] += 1
        if self.rng.random() < self.lost_answer_odds:
            raise Unreachable("no answer")
        return Receipt()


class SteppedAgent:
    """An agent without threads, each of whose steps is taken when it is told to."""

    def __init__(self, disk: SimulatedDisk, server: ModelServer) -> None:
        self._world = server.world
        self._spool = spool = Spool(disk.root / "state", "node", SPOOL_BYTES, disk)
        self._batcher = Batcher(spool)
        self._delivery = Delivery(spool, GapKeeper(spool), lambda: server, Origin(), 10, lambda seconds: None)
        self._position = spool.get(POSITION, int) or 0

    def read_file(self, lines_max: int) -> None:
        end = min(self._position + lines_max, self._world.file_lines)
        if end > self._position and self._batcher.has_room():
            self._batcher.add(request_for([Line("file", n) for n in range(self._position, end)]), POSITION, end)
            self._position = end
        self._batcher.flush()

    def relay(self) -> None:
        line = Line("relay", self._world.relay_lines)
        self._world.relay_lines += 1
        if self._spool.put(Signal.logs, request_for([line])):
            self._world.acknowledged.add(line)

    def deliver(self) -> None:
        self._delivery.resume()
        self._delivery.deliver_spooled()

    def drain(self) -> None:
        """Read the file to its end, and deliver all."""
        for _ in range(self._world.file_lines + 2):
            self.deliver()
            if self._position == self._world.file_lines and not self._batcher.is_stuck:
                return
            self.read_file(20)
        raise Broken("the spool drains once the faults stop")

    def close(self) -> None:
        self._spool.close()


class Moment(NamedTuple):
    """A crash from which the next life may begin."""

    rank: float
    image: Folder
    world: World


class SpoolSimulation:
    def __init__(self, seed: int, checked_share: float = 1, skipped_sync: str | None = None) -> None:
        """`skipped_sync` names a line of the product whose sync does nothing."""
        self.crashes = 0
        self.syncs: set[str] = set()
        self._seed = seed
        self._rng = random.Random(seed)
        self._checked_share = checked_share
        self._skipped_sync = skipped_sync
        self._next = Moment(0, Folder(), World())
        self._visits = Counter[str]()

    def run(self) -> "SpoolSimulation":
        logging.disable(logging.CRITICAL)
        try:
            with tempfile.TemporaryDirectory() as scratch, mock.patch("time.time_ns", lambda: NOW):
                for life in range(LIVES):
                    self._live(Path(scratch) / f"life-{life}")
        except Broken as broken:
            raise Broken(f"seed {self._seed}, after {self.crashes} crashes: {broken}") from broken
        finally:
            logging.disable(logging.NOTSET)
        return self

    def _live(self, root: Path) -> None:
        rng = self._rng
        _, image, world = self._next
        self._next = Moment(0, deepcopy(image), deepcopy(world))
        self._visits.clear()
        if rng.random() < POWER_LOSS_ODDS:  # else only the process died, and the kernel still has its writes
            image.lose_power(rng)
        disk = SimulatedDisk(root, image, rng, self._skipped_sync)
        if kind := rng.choice([*FAULTS, None, None, None, None]):
            disk.fault = Fault(kind, after=rng.randrange(20), lasting=rng.random() < 0.5)
        disk.before_change = lambda call: self._crash(disk, world, call_site())
        server = ModelServer(world, rng, LOST_ANSWER_ODDS)
        with closing(self._start(disk, server)) as agent:
            for _ in range(TURNS):
                self._take_turn(agent, world)
                self._crash(disk, world, "idle")
            disk.heal()
            disk.before_change = lambda call: None
            server.lost_answer_odds = 0
            world.disk_has_failed |= bool(disk.faults_struck)
            agent.drain()
            _check(world)
        self.syncs |= disk.syncs

    def _start(self, disk: SimulatedDisk, server: ModelServer) -> SteppedAgent:
        try:
            return SteppedAgent(disk, server)
        except OSError:
            require(disk.faults_struck, "an agent starts unless its disk fails")
        disk.heal()
        return SteppedAgent(disk, server)

    def _take_turn(self, agent: SteppedAgent, world: World) -> None:
        rng = self._rng
        world.file_lines += rng.randrange(5)
        action = rng.choice(["read", "relay", "deliver"])
        if action == "read":
            agent.read_file(rng.randint(1, 8))
        elif action == "relay":
            agent.relay()
        else:
            with suppress(RipstopError, OSError):
                agent.deliver()

    def _crash(self, disk: SimulatedDisk, world: World, site: str) -> None:
        """Check a loss of power at this moment. The next life begins at one of them, and rather at a rare one."""
        world.disk_has_failed |= bool(disk.faults_struck)
        self._visits[site] += 1
        rank = self._rng.random() ** (self._visits[site] ** 2)
        if rank > self._next.rank:
            self._next = Moment(rank, deepcopy(disk.image), deepcopy(world))
        rng = random.Random(self._rng.random())
        if self._skipped_sync:  # the search for its absence looks hard while that matters, and not otherwise
            draws = DRAWS_AFTER_A_SKIP if disk.is_exposed else 0
        else:
            draws = 1 if rng.random() < self._checked_share else 0
        for _ in range(draws):
            self.crashes += 1
            image = deepcopy(disk.image)
            image.lose_power(rng)
            copy = SimulatedDisk(disk.root.with_name("crashed"), image, rng)
            server = ModelServer(deepcopy(world), rng)
            try:
                with closing(SteppedAgent(copy, server)) as agent:
                    agent.drain()
                _check(server.world)
            except (Broken, Exception) as error:
                raise Broken(f"power lost at {site}: {error!r}") from error
            shutil.rmtree(copy.root)


def _check(world: World) -> None:
    expected = world.acknowledged | {Line("file", number) for number in range(world.file_lines)}
    missing = expected - world.stored.keys()
    require(not missing, f"no line is lost: {sorted(missing)}")
    for line in (line for line, times in world.stored.items() if times > 1):
        require(any(gap.meets(line.time, line.time + 1) for gap in world.gaps), f"a gap tells that {line} is doubled")
    # A torn first commit cannot be told from a state that was wiped.
    needless = [gap.reason for gap in world.gaps if "state was damaged" not in gap.reason]
    require(world.disk_has_failed or not needless, f"a crash alone gives no gap: {needless}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.crash.spool", description=__doc__)
    parser.add_argument("--crashes", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1, help="the first")
    arguments = parser.parse_args()
    crashes = 0
    for seed in count(arguments.seed):
        crashes += SpoolSimulation(seed).run().crashes
        if crashes >= arguments.crashes:
            break
    print(f"No line was lost, or doubled without a gap, in {crashes} crashes of seeds {arguments.seed} to {seed}.")


if __name__ == "__main__":
    main()
