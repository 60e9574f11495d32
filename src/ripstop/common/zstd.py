"""Zstandard, from the standard library. Before Python 3.14, a backport of the same module provides it."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["zstd"]
