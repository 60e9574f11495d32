"""Sets up the process's allocators, before Arrow and NumPy load, so that resident memory follows what is in use."""

import ctypes
import os
import platform

from ripstop.limits import MiB

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune_allocators() -> None:
    # Arrow's own allocator kept 130 MiB more after a million lines.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core
    if platform.libc_ver()[0] == "glibc":
        # With an arena for each thread, what one frees is of no use to the next. Fixed thresholds let a row group's
        # buffers be used again without faulting their pages in afresh.
        for option, value in {M_ARENA_MAX: 1, M_MMAP_THRESHOLD: 12 * MiB, M_TRIM_THRESHOLD: 48 * MiB}.items():
            ctypes.CDLL(None).mallopt(option, value)
