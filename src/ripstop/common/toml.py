"""Reads a configuration file."""

import tomllib
from pathlib import Path
from typing import Any

from ripstop.errors import BadInput


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise BadInput(f"{path} is not TOML in UTF-8: {error}") from None
