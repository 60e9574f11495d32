"""The cores that this process may use, and a way to keep two busy threads on different ones."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import PyDLL

if sys.platform == "linux":
    _ALLOWED, _libc = os.sched_getaffinity(0), PyDLL(None)
    COUNT = len(_ALLOWED)

    def beside_me(work: Callable[[], None]) -> Callable[[], None]:
        """Wrap work for another thread so that, while it lasts, this thread has its core and that one the rest.

        Threads that hand each other the interpreter's lock are often woken on one core. Left to that, the two
        threads of a 20 ms query took turns there while the other core stood idle.
        """
        me, mine = threading.get_native_id(), {_libc.sched_getcpu()}

        def apart() -> None:
            _confine(me, mine)
            _confine(0, _ALLOWED - mine)
            try:
                work()
            finally:
                _confine(me, _ALLOWED)
                _confine(0, _ALLOWED)

        return apart

    def _confine(thread: int, cores: set[int]) -> None:
        with suppress(OSError):  # an operator may since have taken some away
            os.sched_setaffinity(thread, cores)
else:
    COUNT = os.cpu_count() or 1

    def beside_me(work: Callable[[], None]) -> Callable[[], None]:
        return work
