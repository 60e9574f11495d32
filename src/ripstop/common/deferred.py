"""Libraries that are loaded only when they are first used. An idle server with an empty store needs none of them."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

# Pandas takes 35 MiB and a quarter of a second, and the clouds' file systems 8 MiB.
UNUSED = {"pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"}


class DeferredModule:
    """Stands for a module. Unlike importlib's LazyLoader before Python 3.12, it is safe for threads."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> object:
        value = getattr(import_module(self.__name__), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import lark
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
    import re2
    import yarl
else:
    lark = DeferredModule("lark")
    pc = DeferredModule("pyarrow.compute")
    pq = DeferredModule("pyarrow.parquet")
    re2 = DeferredModule("re2")
    yarl = DeferredModule("yarl")

__all__ = ["hide_unused", "lark", "load_for_queries", "pc", "pq", "re2", "yarl"]


class _Hider:
    def find_spec(self, name: str, *_: object) -> None:
        if name in UNUSED:
            raise ModuleNotFoundError(f"Ripstop's commands do not use {name}", name=name)


def hide_unused() -> None:
    """Keep Arrow from loading what it would if it could. This is for our own processes, not for the Python API."""
    sys.meta_path.insert(0, _Hider())


def load_for_queries() -> None:
    for module in (pc, pq):
        import_module(module.__name__)
