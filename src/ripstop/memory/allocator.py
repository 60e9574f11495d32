"""Sets up the process's allocators, before Arrow and NumPy load, so that resident memory follows what is in use."""

import ctypes
import os
import time
from contextlib import suppress

from ripstop.limits import MiB

# Options of glibc's mallopt.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
TRIM_EVERY_S = 0.01
IS_GLIBC = "CS_GNU_LIBC_VERSION" in os.confstr_names


def tune_allocators() -> None:
    # Arrow's own allocator kept 130 MiB more after a million lines.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core
    if IS_GLIBC:
        # With an arena for each thread, what one frees is of no use to the next. Fixed thresholds let a row group's
        # buffers be used again without faulting their pages in afresh.
        for option, value in {M_ARENA_MAX: 1, M_MMAP_THRESHOLD: 12 * MiB, M_TRIM_THRESHOLD: 48 * MiB}.items():
            ctypes.CDLL(None).mallopt(option, value)


class Trimmer:
    """Gives freed pages back to the system while the process has more than so much resident.

    Those between live ones stay resident until they are asked for, which is too slow to do always.
    """

    def __init__(self, resident_bytes: int) -> None:
        import psutil

        self._process = psutil.Process()
        self._resident_bytes = resident_bytes
        self._due = 0.0

    def tick(self) -> None:
        """Trim if it is due. The longer a trim takes, the later the next is."""
        began = time.monotonic()
        if not IS_GLIBC or began <= self._due:
            return
        self._due = began + TRIM_EVERY_S
        with suppress(OSError):  # reading the size takes a descriptor, and there may be none
            if self._process.memory_info().rss > self._resident_bytes:
                ctypes.CDLL(None).malloc_trim(0)
                self._due += 2 * (time.monotonic() - began)
