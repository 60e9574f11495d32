"""The failures that a user can meet. Each says what happened and, where it can, what to do next."""


class RipstopError(Exception):
    code = "failed"
    status = 500


class BadInput(RipstopError):
    code = "bad_input"
    status = 400


class Unauthorized(RipstopError):
    code = "unauthorized"
    status = 401


class Conflict(RipstopError):
    code = "conflict"
    status = 409


class TooLarge(RipstopError):
    code = "too_large"
    status = 413


class UnsupportedMedia(RipstopError):
    code = "unsupported_media_type"
    status = 415


class Unavailable(RipstopError):
    """A passing fault. The same request may be sent again."""

    code = "unavailable"
    status = 503


class Damaged(RipstopError):
    """Stored bytes are missing, or are not those that were written."""

    code = "damaged"


class Locked(RipstopError):
    """Another process holds the data folder."""

    code = "locked"
