"""Lets whoever runs a query hear that it is about to wait for another machine."""

from collections.abc import Callable
from contextvars import ContextVar

ON_REMOTE_READ: ContextVar[Callable[[], None] | None] = ContextVar("on_remote_read", default=None)


def announce_remote_read() -> None:
    """Call this before a read that cannot be interrupted and may stall. It raises if the query must not wait here."""
    if listener := ON_REMOTE_READ.get():
        listener()
