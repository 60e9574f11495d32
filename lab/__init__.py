"""The sealer under study: a model checker, a simulator and experiments. None of it is installed."""

from ripstop.memory.allocator import tune_allocators

tune_allocators()
