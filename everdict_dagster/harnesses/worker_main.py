"""What runs in a worker process: it loads a Python agent, and runs the cases that it is sent."""

import asyncio
import atexit
import faulthandler
import fcntl
import gc
import os
import signal
import socket
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from typing import Any

from everdict_dagster.harnesses import channel, opened
from everdict_dagster.harnesses.python import PythonHarness
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run

_SENT_FIELDS = [field.name for field in fields(Run) if field.name != "case"]
_WORTH_SENDING_AT_ONCE_MS = 20
"""A result that waits for its batch is lost if the next run ends the process."""


def main(link_fd: int, lifeline_fd: int) -> None:
    _die_with_parent(lifeline_fd)
    os.set_inheritable(link_fd, False)
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    gc.freeze()  # what we imported is no garbage
    atexit.register(gc.freeze)
    link = socket.socket(fileno=link_fd)
    with suppress(EOFError):  # it was not needed after all
        spec, folder, params, sys.argv = channel.receive(link)
        harness = PythonHarness(spec, folder, params)
        opened.watch_everywhere(harness.watcher)
        server = _Server(harness)
        try:
            harness.prepare()
        except InputError as failure:
            channel.send(link, (str(failure), server.news()))
            return
        channel.send(link, (None, server.news()))
        server.serve(link)


def _die_with_parent(lifeline: int) -> None:
    """The parent never writes to this pipe, so it stirs only when the parent has gone, however that came about."""
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":  # the kernel does it, even while the agent's C code holds the interpreter
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


class _Server:
    def __init__(self, harness: PythonHarness) -> None:
        self._harness = harness
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(max_workers=4096))  # threads start as they are needed
        self._channel = channel.Channel(self._begin, self._loop.stop)
        self._tasks: set[asyncio.Task[None]] = set()
        self._news: list[tuple[str, Any]] = []
        self._files_told = 0
        self._show_warning, warnings.showwarning = warnings.showwarning, self._hear_warning
        sys.addaudithook(self._hear_variable)

    def _hear_warning(self, message: Any, category: type[Warning], *details: Any, **named: Any) -> None:
        if issubclass(category, EverdictWarning):
            self._news.append(("warning", str(message)))
        else:
            self._show_warning(message, category, *details, **named)

    def _hear_variable(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.putenv":
            self._news.append(("variable", tuple(map(os.fsdecode, arguments))))

    def news(self) -> list[tuple[str, Any]]:
        """Hands over what the parent has not been told."""
        news, self._news = self._news, []
        files = self._harness.watcher.seen[self._files_told :]
        self._files_told += len(files)
        return [*news, *(("file", file) for file in files)]

    def serve(self, link: socket.socket) -> None:
        self._loop.run_until_complete(self._channel.connect(link))
        while link.fileno() != -1:
            with suppress(SystemExit, KeyboardInterrupt):  # raised in a task that the agent started
                self._loop.run_forever()
        self._loop.run_until_complete(self._harness.close())

    def _begin(self, number: int, case: Case) -> None:
        self._tasks.add(task := self._loop.create_task(self._run(number, case)))
        task.add_done_callback(self._tasks.discard)

    async def _run(self, number: int, case: Case) -> None:
        try:
            run = await self._harness.run(case)
        except BaseException:  # the parent would wait for this run until its time was up
            traceback.print_exc()
            os._exit(1)
        self._channel.post(number, {name: getattr(run, name) for name in _SENT_FIELDS}, self.news())
        if (run.duration_ms or 0) > _WORTH_SENDING_AT_ONCE_MS:
            self._channel.flush()
