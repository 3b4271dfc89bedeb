"""A Python agent in worker processes, so that an exit, a crash or a blocked event loop costs one run.

All runs share one worker. If it is lost, those in flight run again apart, and only a run that brings down a process
by itself is blamed.
"""

import asyncio
import logging
import os
import time
import warnings
import weakref
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from everdict_dagster.harnesses import python
from everdict_dagster.harnesses.opened import Opened
from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.harnesses.worker import Worker, WorkerLostError
from everdict_dagster.records.base.errors import EverdictWarning, StoppedError
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.specs.harnesses import PythonHarnessSpec

_MOST_APART = 4
"""Workers at once for runs apart. Each holds a copy of all that the agent imports."""
_log = logging.getLogger(__name__)


def can_isolate(spec: PythonHarnessSpec) -> bool:
    """Another process cannot import a function of a notebook or of the running script."""
    return os.name == "posix" and isinstance(spec.entrypoint, str) and not spec.entrypoint.startswith("__main__:")


class IsolatedHarness:
    def __init__(self, spec: PythonHarnessSpec, folder: Path, params: Mapping[str, Any] | None = None) -> None:
        self._spec, self._folder, self._params = spec, folder, dict(params or {})
        self.source_digest = python.source_digest(spec, folder)
        self.opened: list[Opened] = []
        self._shared: Worker | None = None
        self._idle: list[Worker] = []
        self._workers: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._loading = asyncio.Lock()
        self._apart = asyncio.Semaphore(_MOST_APART)
        self._runs = self._starved = 0

    def start(self) -> Worker:
        """Returns at once. Called early, it lets the worker's imports overlap our own work."""
        if self._shared is None or self._shared.is_lost:
            self._shared = self._new_worker()
        return self._shared

    def prepare(self) -> None:
        if not (worker := self.start()).is_loaded:
            self._load(worker)

    def _new_worker(self) -> Worker:
        self._workers.add(worker := Worker(partial(_take_news, self.opened)))
        return worker

    def _load(self, worker: Worker) -> None:
        if self._runs and python.source_digest(self._spec, self._folder) != self.source_digest:
            raise StoppedError(f"The source of {self._spec.reference} was edited while it was being evaluated.")
        worker.load(self._spec.reference, self._spec, self._folder, self._params)

    async def run(self, case: Case) -> Run:
        self._runs += 1
        if self._starved > max(_MOST_APART, self._runs / 4):  # it blocks as a rule, so sharing would pay twice
            return await self._run_apart(case)
        while not (worker := self.start()).is_loaded:
            async with self._loading:
                if not (worker.is_loaded or worker.is_lost):
                    await asyncio.to_thread(self._load, worker)
        started = time.monotonic()
        try:
            run = await worker.run(case, self._seconds(case))
        except WorkerLostError:
            if worker.runs_begun == 1:
                return await self._blamed(case, worker, started)
            if worker is self._shared:
                self._shared = None
            await self._tell_loss(worker)
        else:
            if not python.was_starved(run):
                return run
            self._starved += 1
        return await self._run_apart(case)

    async def _tell_loss(self, worker: Worker) -> None:
        """Once, and even if no run turns out to repeat it."""
        if worker in self._workers:
            self._workers.remove(worker)
            ending = await asyncio.to_thread(worker.ending)
            what = "stood still" if worker.stood_still else ending
            _log.warning("The process of %s %s. Its runs in flight are made again, apart.", self._spec.reference, what)

    async def _run_apart(self, case: Case) -> Run:
        async with self._apart:
            worker = self._idle.pop() if self._idle else self._new_worker()
            while True:
                if not worker.is_loaded:
                    await asyncio.to_thread(self._load, worker)
                started = time.monotonic()
                try:
                    run = await worker.run(case, self._seconds(case))
                except WorkerLostError:
                    if worker.runs_begun == 1 or worker.stood_still:
                        return await self._blamed(case, worker, started)
                    worker = self._new_worker()  # what an earlier run left behind may have ended it
                    continue
                if run.status == "completed":
                    self._idle.append(worker)
                else:  # it may still be running
                    worker.kill()
                return run

    def _seconds(self, case: Case) -> float:
        return case.timeout_sec or self._spec.timeout_sec

    async def _blamed(self, case: Case, worker: Worker, started: float) -> Run:
        elapsed_ms = round((time.monotonic() - started) * 1000, 3)
        if worker.stood_still:
            error = python.BLOCKED_ITSELF.format(self._seconds(case))
        else:
            error = f"The agent's process {await asyncio.to_thread(worker.ending)} in the middle of this run."
        trace = [*opening(case), traces.error(error, elapsed_ms)]
        return Run(case, trace, status="failed", error=error, duration_ms=elapsed_ms)

    async def close(self) -> None:
        workers = list(self._workers)
        self._shared, self._idle = None, []
        await asyncio.gather(*(worker.close() for worker in workers))


def _take_news(opened: list[Opened], news: list[tuple[str, Any]]) -> None:
    for kind, item in news:
        if kind == "file":
            opened.append(item)
        elif kind == "variable":  # a key that the agent loads itself must be scrubbed too, and judges may need it
            os.environ[item[0]] = item[1]
        else:
            warnings.warn(item, EverdictWarning, stacklevel=1)
