"""The `model` harness: a prompt and a model as the system under test."""

import time

from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.providers.model import Model, ModelError
from everdict_dagster.providers.protocols import Request
from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.records.base.json import as_text, load
from everdict_dagster.records.base.templates import fill_slots
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.reasoning import without_reasoning
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.harnesses import ModelHarnessSpec


class ModelHarness:
    def __init__(self, spec: ModelHarnessSpec, model: Model) -> None:
        self._spec, self._model = spec, model

    def prepare(self) -> None:
        if self._model.missing_key:
            raise SetupError(self._model.missing_key)

    async def run(self, case: Case) -> Run:
        slots = {"task": case.task, "input": "" if case.input is None else as_text(case.input)}
        asked = case.replace(task=fill_slots(self._spec.prompt, slots))
        run = Run(case, [traces.message("system", self._spec.system)] if self._spec.system else [])
        run.trace += opening(asked)
        usage, started = Usage(), time.perf_counter()
        try:
            answer = await self._model.ask(Request(asked.conversation, self._spec.system), usage)
        except ModelError as failure:
            run.status, run.error = "infra_failed", str(failure)
            if usage.calls:
                run.trace.append(self._call(usage, 0))
            return run
        t = run.duration_ms = round((time.perf_counter() - started) * 1000, 3)
        run.trace.append(self._call(usage, t))
        if answer.malformed:
            run.status, run.error = "infra_failed", f"The reply {answer.flaw}: {answer.text[:500]}"
            return run
        run.trace += [traces.error(f"The reply {answer.flaw}.", t)] if answer.flaw else []
        run.trace.append(traces.message("assistant", answer.text, t))
        run.output = answer.text
        if self._spec.subject == "flow":
            try:
                run.output = load(without_reasoning(answer.text))
            except ValueError as cause:
                run.status, run.error = "failed", f"A flow's output is JSON, and the reply is not: {cause}."
        return run

    def _call(self, usage: Usage, t: float) -> traces.Event:
        if usage.usd is None and not usage.tokens:  # the reply told none, which is not the same as free
            return traces.llm_call(self._model.spec.model, None, None, t=t)
        return traces.llm_call(self._model.spec.model, usage.input_tokens, usage.output_tokens, usage.usd, t)

    async def close(self) -> None:
        await self._model.close()
