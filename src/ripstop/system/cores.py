"""The cores that this process may use, and a way to keep two busy threads on different ones."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import PyDLL

if sys.platform == "linux":
    COUNT = len(os.sched_getaffinity(0))
    _libc = PyDLL(None)

    def beside_me(work: Callable[[], None]) -> Callable[[], None]:
        """Wrap work for another thread so that, while it lasts, this thread has its core and that one the rest.

        Threads that hand each other the interpreter's lock are often woken on one core. Left to that, the two
        threads of a 20 ms query took turns there while the other core stood idle.
        """
        me = threading.get_native_id()
        allowed = os.sched_getaffinity(0)
        mine = {_libc.sched_getcpu()}

        def apart() -> None:
            _confine(me, mine)
            _confine(0, allowed - mine)
            try:
                work()
            finally:
                _confine(me, allowed)
                _confine(0, allowed)

        return apart

    def _confine(thread: int, cores: set[int]) -> None:
        with suppress(OSError):  # there may be no other core
            os.sched_setaffinity(thread, cores)
else:
    COUNT = os.cpu_count() or 1

    def beside_me(work: Callable[[], None]) -> Callable[[], None]:
        return work
