"""The command that loads files."""

import os
import socket
from typing import TYPE_CHECKING, Annotated

import typer

from ripstop.cli.options import Data, Encoding, Multiline, Node, Server, Service, TimeFormat, Timezone, client_for
from ripstop.cli.terminal import complain, harmless, progress_bar
from ripstop.errors import Conflict, RipstopError, Unauthorized, Unreachable

if TYPE_CHECKING:
    from ripstop.collect.importer import ImportCounts, Importer

app = typer.Typer()


@app.command("import")
def import_files(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Log files, folders of them, or exports; - is standard input."),
    ],
    service: Service = None,
    node: Node = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
    multiline: Multiline = False,
    again: Annotated[bool, typer.Option("--again", help="Load them whole, even if they were before.")] = False,
    data: Data = None,
    server: Server = None,
) -> None:
    """Load log files. Loading one again adds only what is new in it."""
    from ripstop.collect.importer import Importer, files_in
    from ripstop.collect.style import Style

    style = Style(service=service, timezone=timezone, time_format=time_format, encoding=encoding, multiline=multiline)
    names = [found for name in files for found in (files_in(name) if os.path.isdir(name) else [name])]
    if not names:
        raise RipstopError(f"there are no files in {' or '.join(files)}")
    with client_for(context, create=True) as client:
        importer = Importer(client, node or socket.gethostname(), style, again, complain)
        loaded = [_load(importer, name, name in files) for name in names]
    if not all(loaded):
        raise typer.Exit(1)


def _load(importer: "Importer", name: str, named: bool) -> bool:
    """Load one file, and return whether that went well. A file that fails stops no other."""
    from ripstop.collect.importer import ImportCounts
    from ripstop.collect.lines import NotText

    counts = ImportCounts()
    try:
        with progress_bar(name) as advance:
            importer.load(name, counts, advance)
    except (Unreachable, Unauthorized):
        raise
    except Conflict:
        complain(f"{name}: another import is loading it")
        return False
    except (RipstopError, OSError) as error:
        skipped = isinstance(error, NotText) and not named
        reason = getattr(error, "strerror", None) or error
        complain(f"{name}: skipped: {reason}" if skipped else f"{name}: {reason}")
        if counts.rows:
            complain(f"{name}: what came before that is stored, and another import will go on from there")
        return skipped
    _summarise(name, counts, importer.style.time_format == "none")
    return not counts.dropped


def _summarise(name: str, counts: "ImportCounts", times_unwanted: bool) -> None:
    summary = f"{harmless(name)}: {counts.rows} {counts.unit}"
    if counts.resumed:
        summary += ", after what was already stored"
    if counts.timeless:
        summary += f"; {counts.timeless} without a time of their own"
    if counts.undecodable:
        summary += f"; {counts.undecodable} with undecodable bytes"
    print(summary)
    if counts.dropped:
        complain(f"{name}: the server refused {counts.dropped} of its records, and has a gap for each that says why")
    if counts.rows and counts.timeless == counts.rows and not (counts.resumed or times_unwanted):
        complain(
            f"{name}: no line has a time that can be read in only one way, so they have the time of this import. "
            "If they do state one, describe it with --time-format, and add --again to load them once more"
        )
    if counts.yearless:
        complain(f"{name}: its times have no year, so each is the last such date before the file was changed")
    if counts.undecodable:
        complain(
            f"{name}: the undecodable bytes are kept, and shown as \ufffd. If the file is in another encoding, "
            "name it with --encoding, and add --again to load it once more"
        )
