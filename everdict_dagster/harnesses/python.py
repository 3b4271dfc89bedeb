"""The `python` harness: a function of the user's, called in this process, which may be a worker."""

import asyncio
import contextvars
import functools
import inspect
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from everdict_dagster.harnesses import opened, outages, recording, results, sources
from everdict_dagster.harnesses.replay import Replay
from everdict_dagster.harnesses.signatures import signature_of
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.specs.harnesses import PythonHarnessSpec

_TICK_SECONDS = 0.05
_BLOCKED = (
    "The run did not finish in {:g} s, but for part of that time a blocking call in the `async def` agent held up "
    "every case. Make the agent a plain `def`, or await the call."
)
BLOCKED_ITSELF = (
    "The agent did not finish in {:g} s, and could not be interrupted: it made a blocking call in `async def`, "
    "or its C code held the interpreter."
)


def was_starved(run: Run) -> bool:
    """It timed out beside other runs, any of which may have been the one that blocked."""
    return run.status == "infra_failed" and run.retry_after is None


def source_digest(spec: PythonHarnessSpec, folder: Path) -> str:
    module = spec.to_json()["entrypoint"].partition(":")[0]
    text = ""
    if not isinstance(spec.entrypoint, str):
        with suppress(OSError, TypeError):  # a notebook's function is in no module's file
            text = inspect.getsource(spec.entrypoint)
    return digest([text, sources.source_digest(module, folder), sources.files_digest(spec.files, folder)])


class PythonHarness:
    def __init__(self, spec: PythonHarnessSpec, folder: Path, params: Mapping[str, Any] | None = None) -> None:
        self._spec, self._folder, self._params = spec, folder, dict(params or {})
        self._watchdog: asyncio.Task[None] | None = None
        self._blocked_seconds = 0.0
        self._started = self._in_flight = 0
        self.watcher = opened.Watcher(folder)

    def prepare(self) -> None:
        watching = opened.current.set(self.watcher)
        try:
            signature_of(self._agent).bind(None, **self._params)
        except (TypeError, ValueError) as cause:
            further = f", and its params ({', '.join(self._params)})" if self._params else ""
            raise InputError(
                f"The entrypoint of {self._spec.reference} must take one argument, the case{further}: {cause}."
            ) from cause
        finally:
            opened.current.reset(watching)

    @functools.cached_property
    def _agent(self) -> Callable[..., Any]:
        opened.listen()
        recording.listen()  # first, since the agent may make its tracer provider as it is imported
        if not isinstance(self._spec.entrypoint, str):
            return self._spec.entrypoint
        role = f"the entrypoint of {self._spec.reference}"
        return sources.load_function(self._spec.entrypoint, self._folder, role, self._spec.files)

    async def run(self, case: Case) -> Run:
        watching = opened.current.set(self.watcher)
        outage = None
        run = Run(case, [])
        limit = asyncio.timeout(seconds := case.timeout_sec or self._spec.timeout_sec)
        if self._watchdog is None and inspect.iscoroutinefunction(self._agent):
            self._watchdog = asyncio.create_task(self._notice_blocking(time.monotonic()))
        blocked_before, self._started = self._blocked_seconds, self._started + 1
        number, had_company, self._in_flight = self._started, self._in_flight > 0, self._in_flight + 1
        try:
            with recording.observe(Replay(case.judged) if case.judged else None) as recorder:
                async with limit:
                    result = await self._call(_copy(case))
            if recorder.duration_ms <= seconds * 1000:  # an agent that blocks the loop cannot be interrupted
                run.output, run.trace, run.evidence = results.outcome_of(case, result, self._spec.subject, recorder)
        except (Exception, SystemExit, asyncio.CancelledError) as failure:
            if isinstance(failure, asyncio.CancelledError) and asyncio.current_task().cancelling():  # type: ignore[union-attr]
                raise
            run.error = None if limit.expired() else _describe(failure)
            outage = None if limit.expired() else outages.outage_behind(failure)
        finally:
            self._in_flight -= 1
            had_company = had_company or self._started > number
            opened.current.reset(watching)
            run.duration_ms = recorder.duration_ms
            if recorder.replay and not limit.expired():  # an abandoned thread may still call a tool
                recorder.replay.ended = True
        if recorder.provider_outage and not outage:  # a framework swallowed it, or time ran out while it was retried
            outage, run.trace, run.evidence = outages.Outage(), [], None
            run.error = "\n".join(filter(None, (recorder.provider_outage, run.error)))
        if outage:
            run.status, run.retry_after, run.output = "infra_failed", outage.retry_after, None
            run.error = f"An outage, which is not the agent's failure. {run.error}"
        if not run.trace and not run.error:
            await asyncio.sleep(_TICK_SECONDS)  # for the watchdog to catch up
            blocked = self._blocked_seconds - blocked_before
            if had_company and blocked > seconds / 10:
                run.status, run.error = "infra_failed", _BLOCKED.format(seconds)
            elif blocked > seconds / 2:
                run.error = BLOCKED_ITSELF.format(seconds)
        if not run.trace:
            run.error = run.error or f"The agent did not finish in {seconds:g} s."
            run.status = "failed" if run.status == "completed" else run.status
            run.trace = results.failed_trace(case, run.error, recorder)
        return run

    async def _call(self, case: Case) -> object:
        agent = functools.partial(self._agent, **self._params)
        result = agent(case) if inspect.iscoroutinefunction(agent) else await _in_thread(agent, case)
        return await result if inspect.isawaitable(result) else result

    async def _notice_blocking(self, since: float) -> None:
        while True:
            if (late := time.monotonic() - since - _TICK_SECONDS) > _TICK_SECONDS:
                self._blocked_seconds += late
            since = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)

    async def close(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
            self._watchdog = None


def _copy(case: Case) -> Case:
    """So that trials stay apart. `deepcopy` takes several times as long, the more so under an audit hook."""
    copy: Case = pickle.loads(pickle.dumps(case, pickle.HIGHEST_PROTOCOL))
    return copy


async def _in_thread(agent: Callable[[Case], object], case: Case) -> object:
    """A daemon thread for each call: one that hangs can be abandoned, which a pool's thread cannot."""
    result: Future[object] = Future()
    result.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result.set_result(agent(case))
        except StopIteration as failure:  # which an asyncio future refuses to carry
            result.set_exception(RuntimeError(f"The agent raised {failure!r}"))
        except BaseException as failure:
            result.set_exception(failure)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    return await asyncio.wrap_future(result)


def _describe(failure: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename != __file__]
    text = f"{type(failure).__name__}: {failure}\n" + "".join(traceback.format_list(frames[-8:]))
    return text.strip()
