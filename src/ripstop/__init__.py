"""Ripstop: a store for logs, metrics and traces that says what it does and does not know."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ripstop.client.client import Client

__all__ = ["connect", "open"]


def open(folder: str | os.PathLike[str], cluster: str | None = None) -> "Client":
    """Use the server that holds this data folder or, if none does, open it in this process.

    Given an archive's URL, read that as it is now, on the Dask scheduler at `cluster` if there is one.
    """
    from ripstop.client import client

    return client.open(folder, cluster)


def connect(url: str, token: str | None = None) -> "Client":
    """Without a `token`, RIPSTOP_TOKEN is used."""
    from ripstop.client import client

    return client.connect(url, token)
