"""Runs each source, and delivery, on a thread of its own."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from ripstop.agent.config import Config
from ripstop.agent.delivery import Delivery
from ripstop.agent.files import Files
from ripstop.agent.journald import Journald
from ripstop.agent.sampler import Sampler
from ripstop.agent.spool import Spool, Stopped
from ripstop.client.client import Client
from ripstop.client.link import Link
from ripstop.common.units import parse_size
from ripstop.system.disk import allow_all_descriptors

LAST_DELIVERY_S = 3  # what is still undelivered then stays in the spool


class Agent:
    """It runs inside a `with` block. If a thread fails, the process is told to stop, and leaving raises the error."""

    def __init__(self, config: Config, state: Path, link: Link) -> None:
        self._spool = spool = Spool(state, config.node, parse_size(config.spool))
        sampler = Sampler(spool, config)
        self._delivery = Delivery(spool, Client(link), config.allow_focus, sampler.focus)
        sources: list[Callable[[], None]] = [sampler.run]
        if globs := config.globs:
            sources.append(Files(spool, globs, list(config.exclude)).run)
        if config.journald or config.journald_directory:
            sources.append(Journald(spool, config.journald_directory).run)
        if config.relay or config.grpc_relay:
            from ripstop.agent.relay import Relay  # it loads the server's libraries, which cost memory

            sources.append(Relay(spool, config.relay, config.grpc_relay).run)
        self._failures: list[Exception] = []
        self._sender, *self._sources = (
            threading.Thread(target=self._guard, args=(run,), name=run.__qualname__, daemon=True)
            for run in (self._delivery.run, *sources)
        )

    def __enter__(self) -> Self:
        allow_all_descriptors()  # every file that is followed stays open
        for thread in (self._sender, *self._sources):
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.stopping.set()
        for thread in self._sources:
            thread.join()
        self._delivery.finishing.set()
        self._spool.save()  # which wakes it
        self._sender.join(LAST_DELIVERY_S)
        self._spool.close()
        for failure in self._failures:
            raise failure

    def _guard(self, run: Callable[[], None]) -> None:
        try:
            with suppress(Stopped):
                run()
        except Exception as error:
            self._failures.append(error)
            os.kill(os.getpid(), signal.SIGTERM)
