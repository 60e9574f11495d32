"""The commands that run an agent, and ask something of one."""

import logging
import os
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from ripstop.cli.options import Data, Encoding, Multiline, Node, Server, Service, Tail, TimeFormat, Timezone, client_for
from ripstop.cli.terminal import harmless, log_to_stderr
from ripstop.errors import BadInput
from ripstop.system.folder import TOKEN_VARIABLE

app = typer.Typer()
ANSWER_PATIENCE_S = 60


@app.command()
def agent(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="TOML, with these options as its keys.")] = None,
    server: Annotated[str | None, typer.Option(envvar="RIPSTOP_SERVER", metavar="URL", help="Where to send.")] = None,
    state: Annotated[str | None, typer.Option(metavar="DIR", help="For the spool and the files' positions.")] = None,
    token_file: Annotated[str | None, typer.Option(metavar="FILE", help="[default: RIPSTOP_TOKEN]")] = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="[default: RIPSTOP_CA_FILE, or the system's]")
    ] = None,
    node: Node = None,
    tail: Tail = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="But not these. May repeat.")] = None,
    service: Service = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
    multiline: Multiline = False,
    journald: Annotated[bool, typer.Option("--journald", help="Follow systemd's journal.")] = False,
    journald_directory: Annotated[str | None, typer.Option(metavar="DIR", help="Follow the journal there.")] = None,
    host_metrics: Annotated[bool, typer.Option(help="Sample CPU, memory, disks and network.")] = True,
    interval: Annotated[str, typer.Option(metavar="DURATION", help="Between samples, and signs of life.")] = "10s",
    allow_focus: Annotated[bool, typer.Option("--allow-focus", help="Obey `ripstop focus`.")] = False,
    relay: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Take local OTLP over HTTP.")] = None,
    grpc_relay: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Take local OTLP over gRPC.")] = None,
    spool: Annotated[str, typer.Option(metavar="SIZE", help="How much to keep while the server is away.")] = "1GiB",
) -> None:
    """Collect this host's log files and metrics, and send them to a server."""
    from ripstop.agent.agent import Agent
    from ripstop.agent.config import read_config
    from ripstop.client.remote import RemoteLink
    from ripstop.client.trust import Trust

    given = {name for name in context.params if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"}
    settings = read_config(config, {name: context.params[name] for name in given - {"config"}})
    if not (settings.server and settings.state):
        raise BadInput("an agent needs --server URL and --state DIR, or those keys in its --config file")
    token = Path(settings.token_file).read_text("utf-8-sig") if settings.token_file else os.environ.get(TOKEN_VARIABLE)
    if not (token := (token or "").strip()):
        raise BadInput(f"an agent needs a token, in {TOKEN_VARIABLE} or a --token-file")
    log_to_stderr()
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    link = RemoteLink(settings.server, token, ANSWER_PATIENCE_S, Trust.from_environment(settings.ca_file))
    with Agent(settings, Path(settings.state).expanduser(), link):
        logging.info("collecting as %s, for %s", settings.node, settings.server)
        while not stopping.wait(1):  # a signal that lands on another thread does not end a wait
            pass


@app.command()
def focus(
    context: typer.Context,
    node: Annotated[str, typer.Argument(metavar="NODE")],
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="At most 1h; 0s ends one.")] = "5m",
    data: Data = None,
    server: Server = None,
) -> None:
    """Ask a node for metrics every second, and for each of its busiest processes."""
    with client_for(context) as client:
        until = client.call("focus", {"node": node, "for": duration})["until"]
    print(harmless(f"{node} will hear of it when it next reports, and keep it up until {until[:19]}Z."))
