"""Fills a temporary store with the fleet's last hour, serves it, and keeps the fleet running."""

import tempfile
import threading
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from ripstop.client.link import Link, link_to_folder
from ripstop.client.local import LocalLink
from ripstop.client.remote import RemoteLink
from ripstop.demo.fleet import Fleet
from ripstop.errors import Unavailable
from ripstop.protocol.shipment import SHIPMENTS_MAX
from ripstop.serve import serve
from ripstop.server.listeners import Address, Listening
from ripstop.store.store import Store

SEND_EVERY_S = 1


def run_demo(address: Address) -> None:
    listening = Listening(address, Address("127.0.0.1", 0))
    with tempfile.TemporaryDirectory(prefix="ripstop-demo-") as folder, Store(Path(folder)) as store:
        print("Making up an hour in the life of a small shop…", flush=True)
        fleet = Fleet(time.time_ns())
        _catch_up(fleet, LocalLink(store))
        store.seal()
        threading.Thread(target=_keep_sending, args=(fleet, store.folder), daemon=True).start()
        serve(store, listening, print_console_address=False)


def _keep_sending(fleet: Fleet, folder: Path) -> None:
    with suppress(Unavailable), closing(link_to_folder(folder)) as link:  # until the server stops
        assert isinstance(link, RemoteLink)
        print(f"Something went wrong twenty minutes ago. Find out what:\n\n  {link.console_address()}\n")
        print(f"`ripstop console --data {folder}` prints another address. Ctrl-C deletes it all.", flush=True)
        while True:
            _catch_up(fleet, link)
            time.sleep(SEND_EVERY_S)


def _catch_up(fleet: Fleet, link: Link) -> None:
    shipments = fleet.advance(time.time_ns())
    while some := list(islice(shipments, SHIPMENTS_MAX)):
        link.send(some)
