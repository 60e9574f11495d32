"""Lets a command's flags come from a TOML file."""

from pathlib import Path
from typing import Annotated

import typer

from ripstop.errors import BadInput


def _load(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    from ripstop.common.toml import read_toml

    flags = {flag.name: flag for flag in context.command.params if flag.name != "config"}
    context.default_map = {}
    for key, value in read_toml(path).items():
        if not (flag := flags.get(key.replace("-", "_"))):
            raise BadInput(f"{path}: there is no setting {key!r}; they are {', '.join(map(str, flags))}")
        if isinstance(value, dict) or (isinstance(value, list) and not flag.multiple):
            raise BadInput(f"{path}: {key} takes one value")
        texts = list(map(str, value if isinstance(value, list) else [value]))
        context.default_map[str(flag.name)] = texts if flag.multiple else texts[0]


ConfigFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="TOML, with these options as its keys.", callback=_load, is_eager=True),
]
