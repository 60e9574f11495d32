"""What an agent collects and where it sends it: from flags, or from one TOML file."""

import os
import socket
from pathlib import Path

import msgspec
from msgspec import field

from ripstop.collect.style import Style
from ripstop.common.toml import read_toml
from ripstop.common.units import SECOND, parse_duration, parse_size
from ripstop.errors import BadInput
from ripstop.limits import SPOOL_BYTES, MiB


class Input(Style, frozen=True, kw_only=True):
    tail: tuple[str, ...] = ()


class Config(Input, frozen=True, kw_only=True):
    """Its own `tail` and style are one input, and each of `files` another."""

    server: str | None = None
    state: str | None = None
    token_file: str | None = None
    ca_file: str | None = None
    node: str = field(default_factory=socket.gethostname)
    exclude: tuple[str, ...] = ()
    files: tuple[Input, ...] = ()
    journald: bool = False
    journald_directory: str | None = None
    host_metrics: bool = True
    interval: str = "10s"
    allow_focus: bool = False
    relay: str | None = None
    grpc_relay: str | None = None
    spool: str = str(SPOOL_BYTES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.node:
            raise BadInput("--node must not be empty")
        if parse_size(self.spool) < MiB:
            raise BadInput("--spool must be at least 1MiB")
        if self.interval_s < 1:
            raise BadInput("--interval must be at least 1s")

    @property
    def interval_s(self) -> float:
        return parse_duration(self.interval) / SECOND

    @property
    def globs(self) -> dict[str, Style]:
        """A file that several match takes the style of the first."""
        globs: dict[str, Style] = {}
        for input in (*self.files, self):
            for glob in input.tail:
                globs.setdefault(os.path.abspath(os.path.expanduser(glob)), input)
        return globs


def read_config(path: Path | None, flags: dict[str, object]) -> Config:
    """A flag wins over the file."""
    try:
        return msgspec.convert((read_toml(path) if path else {}) | flags, Config)
    except msgspec.MsgspecError as error:
        raise BadInput(f"{path} is not an agent's configuration: {error}") from None
