"""Bounds the wait for calls that cannot be interrupted, such as a read from a network disk that hangs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")
THREADS_MAX = 256  # most of them abandoned, if it comes to that
_threads = threading.BoundedSemaphore(THREADS_MAX)


class Overdue(Exception):
    """The call has not returned in time. It may yet have its effect."""


def call_within(seconds: float, call: Callable[[], T]) -> T:
    """Run it on a thread of its own. That is no pool's, since Python waits for a pool's threads before it exits."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            _threads.release()

    if not _threads.acquire(timeout=seconds):
        raise Overdue
    threading.Thread(target=run, name="archive request", daemon=True).start()
    if not wait([outcome], seconds).done:
        raise Overdue
    return outcome.result()
