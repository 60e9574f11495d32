"""Shares a query's visits between its own thread and a few helpers."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Generic, TypeVar

from ripstop.errors import Unavailable
from ripstop.query.caller import BOOKED_THREADS, THREAD_BYTES, Caller, Reservation
from ripstop.system import cores

HELPERS = min(cores.COUNT, 4) - 1
# A quicker visit is nearly all Python, and a second thread would only wait for the interpreter's lock.
VISIT_WORTH_SHARING_S = 0.0003
_pool = ThreadPoolExecutor(max(1, HELPERS), "query-helper")
T = TypeVar("T")


class SharedLoop(Generic[T]):
    """Calls `work` on each item. Helpers join in while the work is slow, and the budget has room for them."""

    def __init__(self, items: Iterator[T], work: Callable[[T], None], caller: Caller, lock: threading.RLock) -> None:
        """`items` is advanced under `lock`."""
        self._items = items
        self._work = work
        self._caller = caller
        self._lock = lock
        self._stopped = False
        self._helpers: list[Future[None]] = []
        self._memory: list[Reservation] = []

    def run(self) -> None:
        """Return once all threads have stopped, and raise what any of them did."""
        try:
            self._loop(may_share=True)
        finally:
            started = [helper for helper in self._helpers if not helper.cancel()]
            if started:
                wait(started)
            for reservation in self._memory:
                reservation.release()
        for helper in started:
            helper.result()

    def _loop(self, may_share: bool = False) -> None:
        was_slow = False
        try:
            while True:
                with self._lock:
                    item = None if self._stopped else next(self._items, None)
                if item is None:
                    return
                self._caller.check()
                if was_slow and may_share and len(self._helpers) < HELPERS:
                    self._add_helper()
                began = time.perf_counter()
                self._work(item)
                was_slow = time.perf_counter() - began > VISIT_WORTH_SHARING_S
        finally:
            self._stopped = True

    def _add_helper(self) -> None:
        if 1 + len(self._helpers) >= BOOKED_THREADS:
            try:
                self._memory.append(self._caller.reserve(THREAD_BYTES, patience_s=0))
            except Unavailable:  # if that was to stop the query, the next check says so again
                return
        loop = self._loop if self._helpers else cores.beside_me(self._loop)
        self._helpers.append(_pool.submit(copy_context().run, loop))
