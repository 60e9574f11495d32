"""Timings, beside peers where there are any. docs/performance.md gives the commands and the figures."""

from ripstop.memory.allocator import tune_allocators

tune_allocators()
