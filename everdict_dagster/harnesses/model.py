"""The `model` harness: a prompt and a model as the system under test."""

import time

from everdict_dagster.harnesses.protocol import opening, unplaced
from everdict_dagster.providers.failures import ModelError
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.protocols import Request
from everdict_dagster.records.base.errors import SetupError, suggest
from everdict_dagster.records.base.json import as_text, load
from everdict_dagster.records.base.templates import column_key, template_of
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import EXPECTED_COLUMNS, Case
from everdict_dagster.records.data.images import user_turn
from everdict_dagster.records.data.reasoning import without_reasoning
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.harnesses import ModelHarnessSpec


def _slots(case: Case) -> dict[str, str]:
    slots = {"task": case.task, "input": "" if case.input is None else as_text(case.input)}
    if case.choices:
        slots["choices"] = case.lettered_choices
    if case.env and case.env.context:
        slots["context"] = case.env.context
    return slots


class ModelHarness:
    def __init__(self, spec: ModelHarnessSpec, model: Model) -> None:
        self._spec, self._model = spec, model
        self._params = {name: as_text(value) for name, value in spec.params.items()}
        self._system = spec.system and template_of(spec.system).fill(self._params, {})

    def prepare(self) -> None:
        if self._model.missing_key:
            raise SetupError(self._model.missing_key)

    def why_not_runnable(self, case: Case) -> str | None:
        template, built_in = template_of(self._spec.prompt), _slots(case)
        columns = case.columns(template.column_keys - set(map(column_key, self._params)))
        for name in template.required:
            if name not in built_in and name not in self._params and column_key(name) not in columns:
                hint = suggest(name, [*built_in, *case.metadata]) or f" If it is text, write {{{{{name}}}}}."
                if name in EXPECTED_COLUMNS:
                    hint = " An agent is not told the expected answer."
                return f"nothing fills {{{name}}} in the prompt of the harness {self._spec.id!r}.{hint}".rstrip(".")
        if not columns and built_in.keys().isdisjoint(template.names):
            return f"the prompt of the harness {self._spec.id!r} holds nothing of it. Add {{task}}"
        return None

    def _asked(self, case: Case) -> str:
        """The input and the choices follow the prompt, unless it gives them a place."""
        template = template_of(self._spec.prompt)
        columns = case.columns(template.column_keys - set(map(column_key, self._params)))
        parts = [template.fill(_slots(case) | self._params, columns)]
        parts += unplaced(case, template.names, columns)
        return "\n\n".join(filter(None, parts))

    async def run(self, case: Case) -> Run:
        if reason := self.why_not_runnable(case):
            return Run(case, [], status="infra_failed", error=f"The case cannot be run: {reason}.")
        asked = self._asked(case)
        messages = [*case.messages, user_turn(asked, case.images)]
        run = Run(case, [traces.message("system", self._system)] if self._system else [])
        run.trace += opening(case, asked)
        usage, started = Usage(), time.perf_counter()
        try:
            answer = await self._model.ask(Request(messages, self._system), usage)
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
