"""Threads for a judge's plain function, so that it can neither hold up the event loop nor outstay its time."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

type Outcome = tuple[Any, BaseException | None]
type _Call = tuple[contextvars.Context, Callable[[], Any], asyncio.Future[Outcome]]

_PATIENCE_SECONDS = 0.005


class OutOfTimeError(Exception):
    """Unlike a TimeoutError, it cannot be the function's own."""


class Threads:
    """One thread works through the calls that are waiting, and more join only when calls are kept waiting.

    So an instant function costs one hand-over for many calls. They are daemons: one that hangs can be abandoned,
    which a pool's thread cannot.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadlines: dict[asyncio.Future[Outcome], float] = {}
        """Soonest first, so that one timer serves them all."""
        self._alarm: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Call] = deque()
        self._finished: deque[tuple[asyncio.Future[Outcome], Outcome]] = deque()
        self._wake: SimpleQueue[bool] = SimpleQueue()
        self._idle: deque[None] = deque()
        self._started = 0
        self._is_dispatching = self._is_delivering = False
        self._check: asyncio.TimerHandle | None = None

    def call(self, function: Callable[[], Any]) -> asyncio.Future[Outcome]:
        """Its failure is an OutOfTimeError if it is abandoned."""
        future: asyncio.Future[Outcome] = self._loop.create_future()
        self._deadlines[future] = self._loop.time() + self._seconds
        self._alarm = self._alarm or self._loop.call_later(self._seconds, self._expire)
        self._waiting.append((contextvars.copy_context(), function, future))
        if not self._is_dispatching:
            self._is_dispatching = True
            self._loop.call_soon(self._dispatch, context=contextvars.Context())
        return future

    def close(self) -> None:
        self._waiting.clear()
        if self._alarm:
            self._alarm.cancel()
        for _ in range(self._started):
            self._wake.put(False)

    def _expire(self) -> None:
        self._alarm = None
        for future, deadline in list(self._deadlines.items()):
            if deadline > self._loop.time():
                self._alarm = self._loop.call_at(deadline, self._expire)
                return
            self._end(future, (None, OutOfTimeError()))

    def _end(self, future: asyncio.Future[Outcome], outcome: Outcome) -> None:
        self._deadlines.pop(future, None)
        if not future.done():
            future.set_result(outcome)

    def _dispatch(self) -> None:
        self._is_dispatching = False
        self._add_thread()
        self._check = self._check or self._loop.call_later(_PATIENCE_SECONDS, self._relieve)

    def _relieve(self) -> None:
        self._check = None
        for _ in range(len(self._waiting)):
            self._add_thread()

    def _add_thread(self) -> None:
        if self._idle:
            self._idle.pop()
            self._wake.put(True)
        elif self._waiting:
            self._started += 1
            threading.Thread(target=self._serve, name="everdict-judge", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                context, function, future = self._waiting.popleft()
            except IndexError:
                self._idle.append(None)
                if self._wake.get():
                    continue
                return
            if future.done():
                continue
            try:
                self._finished.append((future, (context.run(function), None)))
            except BaseException as failure:
                self._finished.append((future, (None, failure)))
            if not self._is_delivering:
                self._is_delivering = True
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_delivering = False
        while self._finished:
            self._end(*self._finished.popleft())
