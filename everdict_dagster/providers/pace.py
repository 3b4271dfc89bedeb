"""How fast calls go to one provider, and when they stop altogether."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

FIRST_CALLS = 4
"""In flight until one succeeds, so that a wrong key costs a few calls and not a whole wave."""
_UNLIMITED = 1e9


class Pace:
    """Pushback pauses every call and halves the number in flight. Successes raise it again."""

    def __init__(self) -> None:
        self._limit: float = FIRST_CALLS
        self._opening = True
        self._in_flight = 0
        self._paused_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        while (pause := self._paused_until - time.monotonic()) > 0 or self._in_flight >= self._limit:
            if pause > 0:
                await asyncio.sleep(pause)
            else:
                self._waiting.append(waiter := asyncio.get_running_loop().create_future())
                await waiter
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._wake()

    def _wake(self) -> None:
        room = self._limit - self._in_flight
        while self._waiting and room > 0:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)
                room -= 1

    def succeeded(self) -> None:
        self._limit = _UNLIMITED if self._opening else self._limit + 0.25
        self._opening = False

    def push_back(self, seconds: float) -> None:
        now = time.monotonic()
        if now >= self._paused_until and not self._opening:  # one wave of refusals halves it once
            self._limit = max(1.0, min(self._limit, self._in_flight + len(self._waiting)) / 2)
        self._paused_until = max(self._paused_until, now + seconds)
