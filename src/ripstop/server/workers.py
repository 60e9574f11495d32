"""Threads to which the event loop hands work."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Inbox = SimpleQueue[Callable[[], None] | None]


class Workers:
    """Unlike in an executor, the thread that finished last goes next, with its memory still in the CPU's caches.

    That takes about 0.2 ms off a small query.
    """

    def __init__(self, name: str, count: int) -> None:
        self._loop, self._free, self._count = asyncio.get_running_loop(), asyncio.Semaphore(count), count
        self.waiting = 0
        self._idle = [Inbox() for _ in range(count)]
        for inbox in self._idle:
            threading.Thread(target=_work, args=(inbox,), name=name, daemon=True).start()

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        self.waiting += 1
        try:
            await self._free.acquire()
        finally:
            self.waiting -= 1
        future: asyncio.Future[T] = self._loop.create_future()
        inbox = self._idle.pop()
        inbox.put(partial(self._call, partial(function, *arguments), inbox, future))
        return await future

    def _call(self, function: Callable[[], object], inbox: Inbox, future: asyncio.Future[Any]) -> None:
        try:
            settle = partial(future.set_result, function())
        except Exception as error:
            settle = partial(future.set_exception, error)
        self._loop.call_soon_threadsafe(self._finish, inbox, future, settle)

    def _finish(self, inbox: Inbox, future: asyncio.Future[Any], settle: Callable[[], None]) -> None:
        self._idle.append(inbox)
        self._free.release()
        if not future.done():
            settle()

    async def close(self) -> None:
        for _ in range(self._count):
            await self._free.acquire()
            self._idle.pop().put(None)


def _work(inbox: Inbox) -> None:
    while job := inbox.get():
        job()
        del job  # it holds a request or an answer
