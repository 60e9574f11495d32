"""Lets a server work on the next page while this one is printed."""

import threading
from collections.abc import Iterator
from queue import Queue
from typing import TypeVar

T = TypeVar("T")


def read_ahead(pages: Iterator[T]) -> Iterator[T]:
    """The thread is a daemon, and no executor's, so that Ctrl-C and a closed pipe need not wait for a slow page."""
    fetched: Queue[T | Exception | None] = Queue(1)

    def fetch() -> None:
        try:
            for page in pages:
                fetched.put(page)
            fetched.put(None)
        except Exception as error:
            fetched.put(error)

    threading.Thread(target=fetch, daemon=True).start()
    while (page := fetched.get()) is not None:
        if isinstance(page, Exception):
            raise page
        yield page
