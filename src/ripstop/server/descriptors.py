"""The process's file descriptors: how many it may have, and the errors that say it has none left."""

import errno
import resource

EXHAUSTED = {errno.EMFILE, errno.ENFILE}


def descriptor_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return soft
