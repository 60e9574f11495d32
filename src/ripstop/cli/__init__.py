"""The `ripstop` command. Each command imports what it needs as it runs, so that `--help` is instant."""

import sys
from typing import Annotated

import typer

from ripstop.cli import (
    agent,
    alerts,
    audit,
    backups,
    copies,
    imports,
    nodes,
    patterns,
    promql,
    questions,
    removal,
    rules,
    server,
    tokens,
    traces,
)
from ripstop.cli.terminal import complain
from ripstop.common.deferred import hide_unused
from ripstop.errors import BadInput, RipstopError
from ripstop.memory.allocator import tune_allocators

app = typer.Typer(
    help="A store for logs, metrics and traces that says what it does and does not know.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (
    server,
    agent,
    imports,
    questions,
    traces,
    patterns,
    nodes,
    alerts,
    promql,
    rules,
    removal,
    copies,
    backups,
    tokens,
    audit,
):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from ripstop.common.release import VERSION

        print(f"ripstop {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    tune_allocators()
    hide_unused()
    try:
        app(prog_name="ripstop")
    except RipstopError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, BadInput) else 1)
    except UnicodeEncodeError:
        complain("an argument is not valid UTF-8")
        sys.exit(2)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
