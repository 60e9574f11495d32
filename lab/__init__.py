"""The sealer under study: a model checker, a simulator and experiments. None of it is installed."""

from ripstop.allocator import tune_allocators

tune_allocators()
