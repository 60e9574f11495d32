"""The installed release of Ripstop."""

from importlib import metadata

VERSION = metadata.version("ripstop")  # read now, since status must answer even when no descriptor is free
