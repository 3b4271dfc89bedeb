"""The event loop that all work runs on, and the stages of a pipeline."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

_QUEUED, _QUEUED_IF_SMALL = 64, 256
"""How far a stage may fall behind before those that feed it wait."""
_READING_SECONDS = 0.004


class Stage[T]:
    """Workers that take items from a bounded queue. An asyncio.Queue cannot hand over many at once."""

    def __init__(self, work: Callable[[T], Awaitable[None]], workers: int, *, has_small_items: bool = False) -> None:
        self._work, self._workers = work, workers
        self._stretch = _QUEUED_IF_SMALL if has_small_items else _QUEUED
        self._waiting: deque[T] = deque()
        self._most_queued = max(self._stretch, workers)
        self._has_room, self._is_quiet = asyncio.Event(), asyncio.Event()
        self._idle: list[asyncio.Event] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def put(self, *items: T) -> None:
        while len(self._waiting) >= self._most_queued:
            self._has_room.clear()
            await self._has_room.wait()
        self.put_back(*items)

    def take_waiting(self, most: int) -> list[T]:
        """For a worker that can do them together with its own item."""
        return [self._waiting.popleft() for _ in range(min(len(self._waiting), self._stretch, most))]

    def put_back(self, *items: T) -> None:
        self._waiting += items
        for _ in range(min(len(items), len(self._idle))):
            self._idle.pop().set()

    def start(self, group: asyncio.TaskGroup) -> None:
        self._tasks = [group.create_task(self._serve()) for _ in range(self._workers)]

    async def _serve(self) -> None:
        while True:
            while self._waiting:
                self._has_room.set()
                await self._work(self._waiting.popleft())
            self._idle.append(woken := asyncio.Event())
            if len(self._idle) == self._workers:
                self._is_quiet.set()
            await woken.wait()

    async def finish(self) -> None:
        """Once nothing more will be put."""
        while len(self._idle) < self._workers:
            self._is_quiet.clear()
            await self._is_quiet.wait()
        for task in self._tasks:
            task.cancel()


async def read_ahead[T](items: Iterator[T]) -> AsyncIterator[list[T]]:
    """Reading the store blocks, so a thread reads the next few items while these are worked on."""

    def next_few() -> list[T]:
        """Fewer if they are slow to read, which is because they are large."""
        ends, batch = time.thread_time() + _READING_SECONDS, []
        while more := list(islice(items, 8)):
            batch += more
            if len(batch) >= _QUEUED or time.thread_time() > ends:
                break
        return batch

    def read() -> asyncio.Future[list[T]]:
        return asyncio.get_running_loop().run_in_executor(reader, next_few)

    reader = ThreadPoolExecutor(1)  # each further thread would keep memory of its own
    coming = read()
    try:
        while batch := await coming:
            coming = read()
            yield batch
    finally:
        coming.cancel()
        reader.shutdown(wait=False)


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for the life of the process, since agents keep clients that are bound to the loop that first used them."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(max_workers=4096))  # threads start only as they are needed

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # raised in a task that an agent started
                loop.run_forever()

    threading.Thread(target=serve, name="everdict-loop", daemon=True).start()
    return loop


def wait_for[T](work: Coroutine[Any, Any, T]) -> T:
    """Run it from any thread, a notebook's too. If the caller is interrupted, it is cancelled and cleans up first."""
    loop = _event_loop(os.getpid())
    started: Future[asyncio.Task[T]] = Future()
    finished = threading.Event()

    def start() -> None:
        task = loop.create_task(work)
        task.add_done_callback(lambda _: finished.set())
        started.set_result(task)

    loop.call_soon_threadsafe(start)
    try:
        while not finished.wait(0.5):
            pass
    except BaseException:
        loop.call_soon_threadsafe(started.result().cancel)
        finished.wait()
        raise
    return started.result().result()
