"""The one loop that fills in missing work, runs and scores alike."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from everdict_dagster.store.parquet import Row
from everdict_dagster.store.results import Results, Writer

Item = TypeVar("Item")
T = TypeVar("T")

ATTEMPTS = 2
_ITEMS_BETWEEN_YIELDS = 32


@dataclass(slots=True)
class Attempt:
    key: tuple[str, ...]
    row: Row
    retry: bool = False


async def fill(
    items: Iterable[Item],
    attempt: Callable[[Item], Awaitable[Attempt | None]],
    *,
    into: Results,
    concurrency: int,
    advance: Callable[[], None],
) -> None:
    """Items are drawn as they are needed. Every attempt is stored, and what is done survives any failure."""
    remaining = enumerate(items)

    async def work() -> None:
        for number, item in remaining:
            for _ in range(ATTEMPTS):
                if (made := await attempt(item)) is None:  # there is no budget for it
                    break
                writer.add(made.key, made.row)
                if not made.retry:
                    break
            advance()
            if number % _ITEMS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)  # work that never waits could otherwise not be cancelled

    with Writer(into) as writer:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(concurrency):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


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


def wait_for(work: Coroutine[Any, Any, T]) -> T:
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
