"""The commands that run and look after a store."""

import glob
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from ripstop.cli.config import ConfigFile
from ripstop.cli.options import Data, Json, Server, Tail, client_for, local_folder
from ripstop.cli.terminal import log_to_stderr, print_json, print_lines, shown
from ripstop.common.units import SECOND, format_size, parse_duration, parse_size
from ripstop.errors import BadInput, RipstopError

app = typer.Typer()
Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="For HTTP. Port 0 picks a free one.")]


@app.command(context_settings={"auto_envvar_prefix": "RIPSTOP"})
def serve(
    config: ConfigFile = None,
    data: Data = None,
    listen: Listen = "127.0.0.1:4318",
    grpc_listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="For OTLP over gRPC.")] = "127.0.0.1:4317",
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM chain, for both listeners.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    behind_tls_proxy: Annotated[bool, typer.Option("--behind-tls-proxy", help="A proxy provides TLS.")] = False,
    memory: Annotated[str, typer.Option(metavar="SIZE", help="One budget for intake, sealing and queries.")] = "256MiB",
    journal_file: Annotated[str, typer.Option(metavar="SIZE", help="A journal file this large is sealed.")] = "64MiB",
    max_request: Annotated[str, typer.Option(metavar="SIZE", help="The largest request, once inflated.")] = "32MiB",
    retention: Annotated[
        str | None, typer.Option(metavar="AGE", help="Remove what was received before this: 30d")
    ] = None,
    retention_bytes: Annotated[str | None, typer.Option(metavar="SIZE", help="Keep Segments within this size.")] = None,
    archive: Annotated[str | None, typer.Option(metavar="URL", help="Copy Segments there: s3://bucket/prefix")] = None,
    local_bytes: Annotated[str | None, typer.Option(metavar="SIZE", help="Keep only this much of them here.")] = None,
    archive_cache: Annotated[str, typer.Option(metavar="SIZE", help="On disk, for the others' indexes.")] = "1GiB",
    sql_memory: Annotated[str, typer.Option(metavar="SIZE", help="For SQL's process, beside --memory.")] = "512MiB",
    sql_timeout: Annotated[str, typer.Option(metavar="DURATION", help="The longest that SQL may run.")] = "30s",
    tail: Tail = None,
    host_metrics: Annotated[
        bool, typer.Option("--host-metrics", help="Sample this host, as --tail also does.")
    ] = False,
) -> None:
    """Run the store. A flag wins over its variable, such as RIPSTOP_MEMORY, and that over the file."""
    from ripstop.agent.agent import Agent
    from ripstop.agent.config import Config
    from ripstop.client.local import LocalLink
    from ripstop.serve import serve
    from ripstop.server.listeners import Address, Listening
    from ripstop.server.tls import Tls
    from ripstop.store.settings import Settings
    from ripstop.store.store import Store

    log_to_stderr()
    if bool(tls_cert) != bool(tls_key):
        raise BadInput("--tls-cert and --tls-key go together")
    tls = Tls(tls_cert, tls_key) if tls_cert and tls_key else None
    listening = Listening(Address.parse(listen), Address.parse(grpc_listen), tls, behind_tls_proxy)
    settings = Settings(
        memory=parse_size(memory),
        request_bytes_max=parse_size(max_request),
        journal_file_bytes=parse_size(journal_file),
        archive=archive,
        local_bytes=None if local_bytes is None else parse_size(local_bytes),
        archive_cache_bytes=parse_size(archive_cache),
        sql_memory=parse_size(sql_memory),
        sql_seconds=parse_duration(sql_timeout) / SECOND,
        retention_ns=None if retention is None else parse_duration(retention),
        retention_bytes=None if retention_bytes is None else parse_size(retention_bytes),
    )
    with Store(local_folder(data), settings) as store, ExitStack() as stack:
        if tail or host_metrics:
            own_files = glob.escape(str(store.folder.resolve())) + "/*"
            collected = Config(tail=tuple(tail or ()), exclude=(own_files,), allow_focus=True)
            stack.enter_context(Agent(collected, store.folder / "agent", LocalLink(store)))
        # Output that is not a terminal may be collected, and read by others.
        serve(store, listening, print_console_address=sys.stdout.isatty())


@app.command()
def console(context: typer.Context, data: Data = None, server: Server = None) -> None:
    """Print an address that signs in to the console, once."""
    from ripstop.client.remote import RemoteLink

    with client_for(context) as client:
        if not isinstance(client.link, RemoteLink):
            raise RipstopError("no server is running on this folder; start one with `ripstop serve`")
        print_lines([shown(client.link.console_address())])


@app.command()
def demo(listen: Listen = "127.0.0.1:0") -> None:
    """Run a throwaway store, fed by a made-up fleet, to try the console on."""
    from ripstop.demo.run import run_demo
    from ripstop.server.listeners import Address

    run_demo(Address.parse(listen))


@app.command()
def seal(context: typer.Context, data: Data = None, server: Server = None) -> None:
    """Move all that is in the journal into Segments."""
    with client_for(context) as client:
        segments = client.call("seal")["segments"]
    print(f"Sealed. Segments: {segments['count']}, {format_size(segments['bytes'])}.")


@app.command()
def status(context: typer.Context, as_json: Json = False, data: Data = None, server: Server = None) -> None:
    """Show what the store holds and how it is doing."""
    with client_for(context) as client:
        report = client.call("status", method="GET")
    if as_json:
        print_json([report])
    else:
        print_lines(_outline(report, 0, False))


def _outline(report: dict[str, Any], depth: int, sizes: bool) -> Iterator[str]:
    for key, value in report.items():
        sized = sizes or key.endswith("bytes")
        name = "  " * depth + shown(key.removesuffix("_bytes").replace("_", " "))
        if isinstance(value, dict) and value:
            yield name
            yield from _outline(value, depth + 1, sized)
        elif value not in (None, [], {}):
            yield f"{name:28} {format_size(value) if sized else shown(value)}"
