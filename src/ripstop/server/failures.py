"""Turns whatever a request's handler raised into the error that its caller is told."""

import logging

from ripstop.errors import BadInput, RipstopError, Unavailable
from ripstop.server.descriptors import EXHAUSTED

log = logging.getLogger(__name__)


def refusal_for(error: Exception, call: str) -> RipstopError:
    """Return what to tell the caller, and log the error if it is a bug."""
    if isinstance(error, RipstopError):
        refusal = error
    elif isinstance(error, ConnectionError):
        refusal = BadInput("the connection closed before the request was whole")
    elif isinstance(error, OSError) and error.errno in EXHAUSTED:
        refusal = Unavailable("the server has run out of file descriptors; try again shortly")
    else:
        log.error("%a failed", call, exc_info=error)
        refusal = RipstopError("this is a bug in Ripstop; the server's log has the details")
    drop_frames(error)
    return refusal


def drop_frames(error: BaseException) -> None:
    """Free what the error's frames hold.

    An error that came through a future is in a cycle with them, so a refused request's body or a failed query's rows
    would outlive their lease until the next garbage collection.
    """
    error.__traceback__ = None
    error.__context__ = None
    error.__cause__ = None
