"""The `python` harness: a function of the user's, called in this process."""

import asyncio
import contextvars
import functools
import inspect
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from everdict_dagster.harnesses import otel, recording, sources
from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.harnesses.replay import Replay
from everdict_dagster.records import chat, traces
from everdict_dagster.records.canonical import Json, as_text, digest, plain
from everdict_dagster.records.cases import Case
from everdict_dagster.records.errors import InputError
from everdict_dagster.records.runs import Run
from everdict_dagster.records.specs import PythonHarnessSpec
from everdict_dagster.records.traces import Event


def source_digest(spec: PythonHarnessSpec, folder: Path) -> str:
    module = spec.to_json()["entrypoint"].partition(":")[0]
    if isinstance(spec.entrypoint, str):
        return sources.source_digest(module, folder)
    text = ""
    with suppress(OSError, TypeError):  # a notebook's function is in no module's file
        text = inspect.getsource(spec.entrypoint)
    return digest([text, sources.source_digest(module, folder)])


class PythonHarness:
    def __init__(self, spec: PythonHarnessSpec, folder: Path) -> None:
        self._spec, self._folder = spec, folder

    def prepare(self) -> None:
        try:
            inspect.signature(self._agent).bind(None)
        except (TypeError, ValueError) as cause:
            raise InputError(
                f"The entrypoint of {self._spec.reference} must take one argument, the case: {cause}."
            ) from cause

    @functools.cached_property
    def _agent(self) -> Callable[[Case], Any]:
        otel.listen()  # first, since the agent may make its tracer provider as it is imported
        if not isinstance(self._spec.entrypoint, str):
            return self._spec.entrypoint
        return sources.load_function(self._spec.entrypoint, self._folder, f"the entrypoint of {self._spec.reference}")

    async def run(self, case: Case) -> Run:
        recorder = recording.Recorder(Replay(case.judged) if case.judged else None)
        token = recording.current.set(recorder)
        run = Run(case, opening(case))
        limit = asyncio.timeout(seconds := case.timeout_sec or self._spec.timeout_sec)
        closing: list[Event] = []
        spoken: list[Event] = []
        try:
            try:
                async with limit:
                    result = await self._call(case.model_copy(deep=True))  # a copy, so that trials stay apart
            finally:
                run.duration_ms = recorder.elapsed_ms
                spoken = otel.collect(recorder)
            if run.duration_ms <= seconds * 1000:  # an agent that blocks the loop cannot be interrupted
                run.output, closing = self._interpret(case, plain(result), recorder)
        except (Exception, SystemExit, asyncio.CancelledError) as failure:
            if isinstance(failure, asyncio.CancelledError) and asyncio.current_task().cancelling():  # type: ignore[union-attr]
                raise
            run.error = None if limit.expired() else _describe(failure)
        finally:
            recording.current.reset(token)
        if not closing:
            run.status, run.error = "failed", run.error or f"The agent did not finish in {seconds:g} s."
            closing = [traces.error(run.error, recorder.elapsed_ms)]
        during = [*recorder.events, *otel.not_yet_told(spoken, run.trace, closing)]
        run.trace += [*sorted(during, key=lambda event: event["t"]), *closing]
        return run

    async def _call(self, case: Case) -> object:
        result = self._agent(case) if inspect.iscoroutinefunction(self._agent) else await _in_thread(self._agent, case)
        return await result if inspect.isawaitable(result) else result

    def _interpret(self, case: Case, result: Json, recorder: recording.Recorder) -> tuple[Json, list[Event]]:
        """The run's output, and the events that end its trace."""
        t = recorder.elapsed_ms
        if self._spec.subject == "flow" or not chat.is_conversation(result):
            return result, [traces.message("assistant", "" if result is None else as_text(result), t)]
        events = chat.to_events(_new_turns(case, result), t)
        if traces.of_kind(recorder.events, "tool_call") and traces.of_kind(events, "tool_call"):
            # The same calls, told twice. The recorded ones have the times.
            recorded = {event["name"] for event in traces.of_kind(recorder.events, "tool_call")}
            twice = {event["id"] for event in traces.of_kind(events, "tool_call") if event["name"] in recorded}
            events = [event for event in events if event.get("id") not in twice]
        if traces.final_answer(events) is None:
            events.append(traces.message("assistant", "", t))
        return traces.final_answer(events), events

    async def close(self) -> None:
        pass


def _new_turns(case: Case, messages: list[Json]) -> list[Json]:
    """Agents often return the whole conversation, with what they were given."""
    repeats = sum(chat.role_of(turn) == "user" and turn.get("content") == case.task for turn in case.messages)
    asked = [
        n
        for n, turn in enumerate(messages)
        if chat.role_of(turn) == "user" and chat.text_of(turn.get("content")) == case.task
    ]
    if not asked:
        return messages
    system = [turn for turn in messages[: asked[0]] if chat.role_of(turn) == "system" and turn not in case.messages]
    return system + messages[asked[min(repeats, len(asked) - 1)] + 1 :]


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
    text = f"{type(failure).__name__}: {failure}"[:4000] + "\n" + "".join(traceback.format_list(frames[-8:]))
    return str(plain(text.strip()))
