"""`model` and `harness` judges: one prompt and one reading of the reply, with two ways to get it."""

import time
from collections.abc import Callable
from typing import Protocol

from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.judges.verdicts import read_verdict
from everdict_dagster.providers.model import Model, ModelError
from everdict_dagster.providers.protocols import Answer, Request
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef, Score
from everdict_dagster.records.data.traces import Usage, of_kind
from everdict_dagster.records.specs.judges import Requirement

AGENT_TIMEOUT_SEC = 300


class Respondent(Protocol):
    def prepare(self) -> None: ...

    async def respond(self, prompt: Prompt, execution: Execution) -> Answer:
        """Notes its cost in `execution`. Raises ModelError if there is no reply."""

    async def close(self) -> None: ...


class ModelRespondent:
    def __init__(self, model: Model) -> None:
        self._model = model

    def prepare(self) -> None:
        pass

    async def respond(self, prompt: Prompt, execution: Execution) -> Answer:
        execution.model = self._model.spec.model
        request = Request([{"role": "user", "content": prompt.user}], prompt.system, prompt.image, prompt.schema)
        return await self._model.ask(request, execution.usage)

    async def close(self) -> None:
        await self._model.close()


class AgentRespondent:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self.prepare, self.close = harness.prepare, harness.close

    async def respond(self, prompt: Prompt, execution: Execution) -> Answer:
        run = await self._harness.run(Case(id="judging", task=prompt.text, timeout_sec=AGENT_TIMEOUT_SEC))
        execution.usage, execution.trace = Usage.of_trace(run.trace), run.trace
        execution.model = next((call["model"] for call in of_kind(run.trace, "llm_call")), None)
        if run.status == "infra_failed":
            raise ModelError(run.error or "The judging agent could not run.")
        said = "\n".join(event["text"] for event in of_kind(run.trace, "message") if event["role"] == "assistant")
        return Answer(said, None if run.status == "completed" else f"never came, since the agent failed: {run.error}")


class PromptedJudge(Judge):
    def __init__(
        self,
        ref: JudgeRef,
        requires: list[Requirement],
        prompt: Callable[[Run], Prompt],
        respondent: Respondent,
        *,
        threshold: float | None,
        model: Model | None,
    ) -> None:
        self.ref, self.requires, self.model = ref, requires, model
        self._prompt, self._respondent, self._threshold = prompt, respondent, threshold

    def prepare(self) -> None:
        self._respondent.prepare()

    def shown(self, run: Run) -> Prompt:
        return self._prompt(run)

    async def score(self, shown: Prompt) -> Execution:
        execution, started = Execution([], cut=list(shown.cuts)), time.perf_counter()
        try:
            answer = await self._respondent.respond(shown, execution)
            execution.raw = answer.text
            if answer.flaw:
                raise ValueError(answer.flaw)
            execution.scores = read_verdict(answer.text, self.ref.metric, shown.criteria, self._threshold)
        except ModelError as failure:
            execution.raw, execution.tried_enough = failure.body, True
            execution.scores = [Score.unmeasured(self.ref.metric, "grader_error", str(failure))]
        except ValueError as problem:
            quoted = f"\nreply: {execution.raw[-500:]}" if execution.raw else ""
            execution.scores = [Score.unmeasured(self.ref.metric, "grader_error", f"The reply {problem}.{quoted}")]
        execution.latency_ms = (time.perf_counter() - started) * 1000
        return execution

    async def close(self) -> None:
        await self._respondent.close()


class UnavailableJudge(Judge):
    """Stands for a judge whose rubric, model or agent is not to be found, so that each run shows why."""

    def __init__(self, ref: JudgeRef, why: str) -> None:
        self.ref, self.requires, self.why = ref, [], why

    def shown(self, run: Run) -> None:
        raise CannotJudgeError("unsupported", self.why)

    async def score(self, shown: None) -> Execution:
        return Execution.skip(self.ref, "unsupported", self.why)
