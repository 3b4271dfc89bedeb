"""A worker process, as its parent sees it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from everdict_dagster.harnesses import channel
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from everdict_dagster.harnesses.worker_main import main; main(int(sys.argv[2]), int(sys.argv[3]))"
)
_GRACE_SECONDS = 2
"""After a run's time is up, for the worker to say so itself."""
_EXIT_SECONDS = 10
"""For the agent's exit handlers, which may be sending spans."""


class WorkerLostError(Exception):
    """It ended, or was ended for standing still, before it gave this run's result."""


class Worker:
    def __init__(self, on_news: Callable[[list[tuple[str, Any]]], None]) -> None:
        self._on_news = on_news
        self._link, theirs = socket.socketpair()
        self._link.setblocking(True)
        lifeline, held = os.pipe()
        passed = (theirs.fileno(), lifeline)
        with theirs, open(lifeline, "rb"):
            # A session of its own, so that Ctrl-C is not taken for its crash, and its children end with it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, json.dumps(list(map(str, sys.path))), *map(str, passed)],
                pass_fds=passed,
                start_new_session=True,
            )
        self._reaper = threading.Thread(target=_reap, args=(self._process, held), daemon=True)
        self._reaper.start()
        weakref.finalize(self, _dismiss, self._link, self._process)
        self._channel: channel.Channel | None = None
        self._connecting = asyncio.Lock()
        self._waiting: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self.is_loaded = self.is_lost = self.stood_still = False
        self.runs_begun = 0

    def load(self, reference: str, *agent: object) -> None:
        """Blocks until the agent is imported. Raises InputError if it cannot be."""
        try:
            channel.send(self._link, (*agent, sys.argv))
            problem, news = channel.receive(self._link)
        except EOFError, OSError:
            problem, news = f"Cannot load {reference}: its process {self.ending()} while it was being imported.", []
        except BaseException:
            self.kill()
            raise
        self._on_news(news)
        if problem:
            self.kill()
            raise InputError(problem)
        self.is_loaded = True

    async def run(self, case: Case, seconds: float) -> Run:
        self.runs_begun = number = self.runs_begun + 1
        if self._channel is None:
            await self._connect()
        if self.is_lost or self._channel is None:
            raise WorkerLostError
        loop = asyncio.get_running_loop()
        self._waiting[number] = reply = loop.create_future()
        self._channel.post(number, case)
        deadline = loop.call_later(seconds + _GRACE_SECONDS, self._give_up, reply)
        try:
            if (fields := await reply) is None:
                raise WorkerLostError
        finally:
            deadline.cancel()
        return Run(case, **fields)

    async def _connect(self) -> None:
        async with self._connecting:
            if self._channel is None:
                await (made := channel.Channel(self._receive, self._lose)).connect(self._link)
                self._channel = made

    def _receive(self, number: int, fields: dict[str, Any], news: list[tuple[str, Any]]) -> None:
        self._on_news(news)
        if not (reply := self._waiting.pop(number)).done():
            reply.set_result(fields)

    def _give_up(self, reply: asyncio.Future[Any]) -> None:
        if not reply.done():
            self.stood_still = True
            self.kill()

    def _lose(self) -> None:
        self.is_lost = True
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(None)

    def ending(self) -> str:
        """How it ended. Blocks until it has."""
        self._reaper.join(_EXIT_SECONDS)
        self.kill()
        if (status := self._process.wait()) >= 0:
            return f"exited with status {status}"
        name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
        return f"was ended by {name} ({signal.strsignal(-status)})"

    def kill(self) -> None:
        self.is_lost = True
        self._process.kill()

    async def close(self) -> None:
        if self._waiting or not self.is_loaded:
            self.kill()
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)
        await asyncio.to_thread(self.ending)


def _reap(process: subprocess.Popen[bytes], lifeline: int) -> None:
    process.wait()
    with suppress(OSError):  # what the agent started, which may hold the socket open
        os.killpg(process.pid, signal.SIGKILL)
    os.close(lifeline)


def _dismiss(link: socket.socket, process: subprocess.Popen[bytes]) -> None:
    """For one that was loaded and then had nothing to run."""
    process.kill()
    link.close()
