"""`python` judges: a function of the project's, called in this process."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from everdict_dagster.harnesses import outages, recording, sources
from everdict_dagster.harnesses.recorder import Recorder, current
from everdict_dagster.judges import function_output
from everdict_dagster.judges.function_arguments import Arguments
from everdict_dagster.judges.function_calls import QUICK_SECONDS, TURN_SECONDS, Call, InTurn, Returned, call_once, timed
from everdict_dagster.judges.function_results import Results
from everdict_dagster.judges.function_sources import with_source_digest
from everdict_dagster.judges.function_threads import OutOfTimeError, Threads
from everdict_dagster.judges.printed import MAX_DETAIL_CHARS
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.providers.budget import current_budget
from everdict_dagster.providers.prices import fill_list_prices
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef, Reason, Score
from everdict_dagster.records.data.traces import Usage, of_kind
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec

OUTAGE_WAITS = (0.5, 2.0)
_LONGEST_WAIT = 60
_QUICK_CALLS_TO_TRUST = 16
_MISSED = "\nWork was done meanwhile in a thread or process that is not watched. Its model calls are not counted.\n"


class FunctionJudge(Judge):
    """The function is imported only when it is about to be used."""

    def __init__(self, ref: JudgeRef, spec: PythonJudgeSpec, folder: Path, scrub: Scrubber) -> None:
        self.ref, self.requires = ref, spec.requires
        self._spec, self._folder, self._scrub = spec, folder, scrub
        self._results = Results(ref, spec.pass_threshold, scrub)
        self._threads: Threads | None = None
        self._quick_calls = 0
        self._has_measured = self._has_called_a_model = self._is_provider_down = False

    @cached_property
    def _loaded(self) -> tuple[Callable[..., Any], Arguments]:
        spec, function = self._spec, self._spec.entrypoint
        recording.listen()
        function_output.divert()
        try:
            with recording.observe() as recorder:
                recorder.printed = []
                if isinstance(function, str):
                    role = f"the entrypoint of the judge {self.ref}"
                    function = sources.load_function(function, self._folder, role, spec.files)
                    if with_source_digest(spec, self._folder) != spec:
                        raise InputError(f"The code of the judge {self.ref} was edited just now. Try again.")
                if isinstance(function, type):
                    function = function(**spec.params)
                    return function, Arguments(function, {}, str(self.ref))
                return function, Arguments(function, spec.params, str(self.ref))
        except InputError as failure:
            raise InputError(self._scrub(str(failure))) from None  # its cause may quote a secret too
        except (Exception, SystemExit) as failure:
            raise InputError(self._scrub(f"Cannot make the judge {self.ref}: {_described(failure)}")) from None

    @cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._loaded[0])

    @property
    def arguments(self) -> Arguments:
        return self._loaded[1]

    @property
    def required_columns(self) -> Sequence[str]:
        return self.arguments.required_columns

    def prepare(self) -> None:
        _ = self._loaded

    async def problems(self) -> list[str]:
        try:
            await asyncio.to_thread(self.prepare)
        except InputError as problem:
            return [str(problem)]
        return []

    def shown(self, run: Run) -> dict[str, Any]:
        return self.arguments.of(run)

    def has_replies_for(self, shown: Any) -> bool:
        """One that has shown that it needs no model goes on when the budget is used up."""
        return self._has_measured and not self._has_called_a_model

    async def score(self, shown: dict[str, Any]) -> Execution:
        return await self._outlast_outage(shown, *await self._try(shown))

    @property
    def stretch(self) -> int:
        """A call that does wait holds up the rest of its stretch, so that is short where such calls are common."""
        is_quick = self._quick_calls >= _QUICK_CALLS_TO_TRUST and not self._has_called_a_model
        return self._quick_calls // 4 if is_quick else 1

    async def score_in_turn(self, shown: Sequence[dict[str, Any]]) -> list[Execution]:
        if not shown:
            return []
        function, arguments = self._loaded
        function_output.divert()
        in_turn = InTurn(function, self._results, [arguments.for_call(one) for one in shown])
        abandoned = None
        try:
            _, abandoned = await self._running_threads().call(in_turn.run)
        finally:
            calls = in_turn.stop()
            if calls and not calls[-1].is_over:
                await self._see_out(calls[-1], abandoned)
        has_waited = len(calls) < len(shown) or calls[-1].recorder.duration_ms > TURN_SECONDS * 1000
        self._quick_calls = 0 if has_waited else self._quick_calls + len(calls)
        executions = []
        for one, call in zip(shown, calls, strict=False):
            scores = call.returned if isinstance(call.returned, list) else []
            executions.append(await self._outlast_outage(one, *self._concluded(call.recorder, scores, call.failure)))
        return executions

    async def _see_out(self, call: Call, abandoned: BaseException | None) -> None:
        token = current.set(call.recorder)
        try:
            if call.returned is None:
                call.failure = abandoned
            else:
                call.returned = await self._scores_in(call.returned)
        except BaseException as raised:
            call.failure = _unless_cancelled(raised)
        finally:
            current.reset(token)
            recording.end(call.recorder)

    async def _outlast_outage(
        self, shown: dict[str, Any], execution: Execution, outage: outages.Outage | None
    ) -> Execution:
        for wait in OUTAGE_WAITS:
            if not outage or self._is_provider_down:
                break
            await asyncio.sleep(min(outage.retry_after or wait, _LONGEST_WAIT))
            if not await current_budget().admit():
                break
            spent = execution.usage
            execution, outage = await self._try(shown)
            execution.usage.add(spent)
        self._is_provider_down = execution.tried_enough = outage is not None
        return execution

    async def _try(self, shown: dict[str, Any]) -> tuple[Execution, outages.Outage | None]:
        function_output.divert()
        try:
            with recording.observe() as recorder:
                recorder.printed = []
                scores, failure = await self._scores_in(await self._call(shown)), None
        except BaseException as raised:
            scores, failure = [], _unless_cancelled(raised)
        return self._concluded(recorder, scores, failure)

    def _concluded(
        self, recorder: Recorder, scores: list[Score], failure: BaseException | None
    ) -> tuple[Execution, outages.Outage | None]:
        seconds = self._spec.timeout_sec
        outage = outages.outage_behind(failure) if failure else None
        if recorder.provider_outage or outage:  # even if the function swallowed it, and gave a 0
            outage, cause = outage or outages.Outage(), recorder.provider_outage or _described(failure)
            scores = self._unmeasured("grader_error", f"An outage. {cause}")
        elif (
            isinstance(failure, OutOfTimeError) or recorder.duration_ms > seconds * 1000
        ):  # `async def` may block, and not be interrupted
            scores = self._unmeasured("grader_timeout", f"The function did not finish in {seconds:g} s.")
        elif failure:
            scores = self._unmeasured("grader_error", _described(failure))
        elif recorder.events and (refusal := _only_refused(recorder)):
            scores = self._unmeasured("grader_error", refusal)
        else:
            self._has_measured = True
        return self._execution(scores, recorder), outage

    async def _call(self, shown: dict[str, Any]) -> Returned:
        function, arguments = self._loaded
        call = partial(call_once, function, self._results, arguments.for_call(shown))
        if self._is_async:
            return call()
        outcome, failure = await self._running_threads().call(partial(timed, call))
        if failure:
            self._quick_calls = 0
            raise failure
        returned: Returned = outcome[0]
        self._quick_calls = self._quick_calls + 1 if outcome[1] < QUICK_SECONDS and isinstance(returned, list) else 0
        return returned

    def _running_threads(self) -> Threads:
        self._threads = self._threads or Threads(self._spec.timeout_sec + TURN_SECONDS)
        return self._threads

    async def _scores_in(self, returned: Returned) -> list[Score]:
        if isinstance(returned, list):
            return returned
        return self._results.read(await _within(self._spec.timeout_sec, returned))

    def _execution(self, scores: list[Score], recorder: Recorder) -> Execution:
        execution = Execution(scores, latency_ms=recorder.duration_ms)
        if recorder.events and (calls := of_kind(recorder.events, "llm_call")):
            fill_list_prices(calls)
            execution.usage, execution.model = Usage.of_trace(calls), calls[-1]["model"]
            current_budget().charge(execution.usage)
            self._has_called_a_model = True
        if recorder.missed_a_call and recorder.printed is not None:
            recorder.printed.append(_MISSED)
        if recorder.printed:
            execution.stderr = self._clean("".join(recorder.printed))[-MAX_DETAIL_CHARS:]
            if self.on_stderr:
                self.on_stderr(execution.stderr)
        return execution

    def _unmeasured(self, reason: Reason, detail: str) -> list[Score]:
        return [Score.unmeasured(self.ref.metric, reason, self._clean(detail)[:MAX_DETAIL_CHARS])]

    def _clean(self, text: str) -> str:
        return self._scrub(text.encode(errors="replace").decode())

    async def close(self) -> None:
        if self._threads:
            self._threads.close()
            self._threads = None


async def _within(seconds: float, work: Awaitable[object]) -> object:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await work
    except Exception:
        if not limit.expired():
            raise
    raise OutOfTimeError


def _unless_cancelled(raised: BaseException) -> BaseException:
    if isinstance(raised, asyncio.CancelledError) and asyncio.current_task().cancelling():  # type: ignore[union-attr]
        raise raised
    return raised


def _only_refused(recorder: Recorder) -> str | None:
    """What a function makes of a wrong key or model name is no verdict."""
    refusals = [event["message"] for event in of_kind(recorder.events, "error") if "status" in event]
    return refusals[-1] if refusals and not of_kind(recorder.events, "llm_call") else None


def _described(failure: BaseException | None) -> str:
    assert failure is not None
    ours = str(Path(__file__).parent)
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if not frame.filename.startswith(ours)]
    return "".join([*traceback.format_exception_only(failure), *traceback.format_list(frames[-8:])]).strip()
