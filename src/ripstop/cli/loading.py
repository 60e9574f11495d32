"""The command that loads files."""

import socket
from typing import Annotated

import typer

from ripstop.cli.options import Data, Server, client_for
from ripstop.cli.terminal import complain, harmless

app = typer.Typer()


@app.command("import")
def import_files(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Log files, or exports; - is standard input.")],
    service: Annotated[str | None, typer.Option(help="[default: the file's name]")] = None,
    node: Annotated[str | None, typer.Option(help="[default: this host's name]")] = None,
    encoding: Annotated[str | None, typer.Option(help="[default: UTF-8, or what a byte-order mark says]")] = None,
    data: Data = None,
    server: Server = None,
) -> None:
    """Load log files. Loading one again adds only what is new in it."""
    from ripstop.collect.importer import Importer

    with client_for(context, create=True) as client:
        importer = Importer(client, node or socket.gethostname(), service, encoding, complain)
        for name in files:
            outcome = importer.load(name)
            print(
                f"{harmless(name)}: {outcome.rows} {outcome.unit}" + ", after what was already stored" * outcome.resumed
            )
            if outcome.undecodable:
                complain(
                    f"{name}: {outcome.undecodable} lines are not UTF-8. Their bytes are kept, and shown with \ufffd; "
                    "if the file is in another encoding, name it with --encoding"
                )
