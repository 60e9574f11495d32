"""Waits for a socket or a pipe."""

import select


def is_readable(descriptor: int, within_s: float) -> bool:
    """Return whether a read would not block. Unlike `select.select`, this takes descriptors above 1,023."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(within_s * 1000))
