"""How many calls go to one model of one endpoint at a time."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

FIRST_CALLS = 4
"""In flight until one succeeds, so that a wrong key costs a few calls and not a whole wave."""


class Pace:
    """Callers take turns in order. Pushback pauses them all and halves the number in flight; successes raise it."""

    def __init__(self, most: int = 4096) -> None:
        self._most = most
        self._limit: float = min(FIRST_CALLS, most)
        self._opening = True
        self._in_flight = 0
        self._paused_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self._waiting.append(granted := asyncio.get_running_loop().create_future())
        self._grant()
        try:
            await granted
            while (pause := self._paused_until - time.monotonic()) > 0:  # noqa: ASYNC110 (it may be extended)
                await asyncio.sleep(pause)
            yield
        finally:
            if not granted.cancelled():
                self._in_flight -= 1
                self._grant()

    def _grant(self) -> None:
        while self._waiting and self._in_flight < self._limit:
            if not (waiter := self._waiting.popleft()).cancelled():
                waiter.set_result(None)
                self._in_flight += 1

    def succeeded(self) -> None:
        self._limit = self._most if self._opening else min(self._most, self._limit + 0.25)
        self._opening = False

    def push_back(self, seconds: float) -> None:
        now = time.monotonic()
        if now >= self._paused_until and not self._opening:  # one wave of refusals halves it once
            self._limit = max(1.0, min(self._limit, self._in_flight + len(self._waiting)) / 2)
        self._paused_until = max(self._paused_until, now + seconds)
