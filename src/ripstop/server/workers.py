"""Threads to which the event loop hands work."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
OnDone = Callable[[Any, Exception | None], None]  # is given a result, or an error
TaskQueue = SimpleQueue[Callable[[], None] | None]


class ThreadPool:
    """Runs each task at once, on the thread that finished last. Its caller counts how many are running.

    That thread still has its memory in the CPU's caches, which takes about 0.2 ms off a small query.
    """

    def __init__(self, name: str, count: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._queues = [TaskQueue() for _ in range(count)]
        self._idle = self._queues.copy()
        for queue in self._queues:
            threading.Thread(target=_work, args=(queue,), name=name, daemon=True).start()

    def start(self, task: Callable[[], object], on_done: OnDone) -> None:
        """Run the task on an idle thread, and then `on_done` in the event loop."""
        queue = self._idle.pop()
        queue.put(partial(self._run, task, queue, on_done))

    def _run(self, task: Callable[[], object], queue: TaskQueue, on_done: OnDone) -> None:
        try:
            result = task()
        except Exception as error:
            self._report(queue, on_done, None, error)
        else:
            self._report(queue, on_done, result, None)

    def _report(self, queue: TaskQueue, on_done: OnDone, result: object, error: Exception | None) -> None:
        if not self._loop.is_closed():  # a read that hangs can outlast the server's stop
            self._loop.call_soon_threadsafe(self._finish, queue, on_done, result, error)

    def _finish(self, queue: TaskQueue, on_done: OnDone, result: object, error: Exception | None) -> None:
        self._idle.append(queue)
        on_done(result, error)

    def close(self) -> None:
        """End each thread once it is idle."""
        for queue in self._queues:
            queue.put(None)


class Workers:
    """Runs functions on a few threads, in the order in which they come."""

    def __init__(self, name: str, count: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPool(name, count)
        self._count = count
        self._free = asyncio.Semaphore(count)

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        await self._free.acquire()
        future: asyncio.Future[T] = self._loop.create_future()
        self._threads.start(partial(function, *arguments), partial(self._settle, future))
        return await future

    def _settle(self, future: asyncio.Future[Any], result: object, error: Exception | None) -> None:
        self._free.release()
        if future.done():
            return
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)

    async def close(self) -> None:
        """Wait for what is running, and end the threads."""
        for _ in range(self._count):
            await self._free.acquire()
        self._threads.close()


def _work(queue: TaskQueue) -> None:
    while task := queue.get():
        task()
        del task  # it holds a request or an answer
