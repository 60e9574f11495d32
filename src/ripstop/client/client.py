"""Asks a store questions, and follows their pages."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import msgspec

from ripstop.answer import Answer
from ripstop.client.link import Link, link_to_folder
from ripstop.folder import TOKEN_VARIABLE
from ripstop.limits import PAGE_ROWS_MAX


class Client:
    def __init__(self, link: Link) -> None:
        self.link = link

    def call(self, name: str, request: dict[str, Any] | None = None, method: str = "POST") -> Any:
        return msgspec.json.decode(self.link.call(name, request or {}, method))

    def pages(self, name: str, request: dict[str, Any], limit: int | None = None) -> Iterator[Answer]:
        """Yield pages until they have held `limit` rows, or all there are."""
        while limit is None or limit > 0:
            if name == "query":
                request = request | {"limit": min(limit or PAGE_ROWS_MAX, PAGE_ROWS_MAX)}
            page = msgspec.json.decode(self.link.call(name, request), type=Answer)
            yield page
            if page.next_page is None:
                return
            request, limit = request | {"page": page.next_page}, limit and limit - len(page.rows)

    def close(self) -> None:
        self.link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(folder: str | os.PathLike[str]) -> Client:
    return Client(link_to_folder(Path(folder)))


def connect(url: str, token: str | None = None) -> Client:
    from ripstop.client.remote import RemoteLink

    return Client(RemoteLink(url, token or os.environ.get(TOKEN_VARIABLE, "").strip()))
