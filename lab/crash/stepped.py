"""The real store with no threads of its own: a seed chooses which of the sealer's commands runs next, and when."""

import random

from ripstop.seal import messages as m
from ripstop.seal.sealer import Sealer
from ripstop.store.store import Store


class SteppedSealer(Sealer):
    def __init__(self, *arguments) -> None:
        self.waiting: list[m.Command] = []
        super().__init__(*arguments)
        self.workers, self.scheduler.workers, self.scheduler.prefetching = 2, 2, True

    def step(self, rng: random.Random) -> bool:
        """Return False if there was nothing to do, even after waking all that waits to be tried again."""
        with self._changed:
            if not self.waiting:
                self._retry(until=float("inf"))
        if not self.waiting:
            return False
        self._submit(self._carry_out(self.waiting.pop(rng.randrange(len(self.waiting)))))
        return True

    def _submit(self, commands: list[m.Command]) -> None:
        self.waiting += commands

    def _tick(self) -> None:
        pass

    def stop(self) -> None:
        pass


class SteppedStore(Store):
    sealer_type = SteppedSealer
    sealer: SteppedSealer

    def _keep_up(self) -> None:
        pass
