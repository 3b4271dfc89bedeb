"""`model` and `harness` judges: one prompt and one reading of the reply, with two ways to get it."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Protocol

from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.providers.draws import draw_suffix
from everdict_dagster.providers.failures import ModelError
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.protocols import Answer, Request
from everdict_dagster.records.base.json import Json, dump_bytes, fingerprint
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.images import user_turn
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import REPLY_KEY, UNREADABLE, Exchange, Execution, JudgeRef, Score
from everdict_dagster.records.data.traces import Usage, of_kind
from everdict_dagster.records.specs.judge_base import Requirement

AGENT_TIMEOUT_SEC = 300

type Respond = Callable[[Prompt, Execution], Awaitable[Answer]]


class Respondent(Protocol):
    identity: Json
    """All that its reply depends on, besides the prompt."""
    model_name: str | None

    def prepare(self) -> None: ...

    async def respond(self, prompt: Prompt, execution: Execution) -> Answer:
        """Notes its cost in `execution`. Raises ModelError if there is no reply."""

    async def close(self) -> None: ...


def request_of(prompt: Prompt) -> Request:
    screenshot = None if prompt.images else prompt.image
    return Request([user_turn(prompt.user, prompt.images)], prompt.system, screenshot, prompt.schema)


class ModelRespondent:
    def __init__(self, model: Model) -> None:
        self._model, self.identity = model, model.identity
        self.model_name: str | None = model.spec.model

    def prepare(self) -> None:
        pass

    async def respond(self, prompt: Prompt, execution: Execution) -> Answer:
        answer = await self._model.ask(request_of(prompt), execution.usage)
        if answer.malformed:  # such as a proxy's page, which says nothing of this judge
            raise ModelError(f"The reply {answer.flaw}: {answer.text[:500]}", body=answer.text)
        return answer

    async def close(self) -> None:
        await self._model.close()


class AgentRespondent:
    def __init__(self, harness: Harness, identity: Json) -> None:
        self._harness, self.identity = harness, identity
        self.model_name: str | None = None
        self.prepare, self.close = harness.prepare, harness.close

    async def respond(self, prompt: Prompt, execution: Execution) -> Answer:
        case = Case(id="judging", task=prompt.text, images=prompt.images, timeout_sec=AGENT_TIMEOUT_SEC)
        run = await self._harness.run(case)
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
        self._replies: Mapping[str, Exchange] = {}

    def remember(self, exchanges: Mapping[str, Exchange]) -> None:
        self._replies = exchanges

    def prepare(self) -> None:
        self._respondent.prepare()

    def shown(self, run: Run) -> Prompt:
        return self._prompt(run)

    def has_replies_for(self, shown: Prompt) -> bool:
        return bool(self._replies) and self.reply_key(shown) in self._replies

    def recalled(self, shown: Prompt) -> list[Score] | None:
        exchange = self._replies.get(self.reply_key(shown)) if self._replies else None
        if exchange and exchange.content_type != UNREADABLE:
            with suppress(ValueError):
                return shown.read(exchange.reply, self.ref.metric, self._threshold)
        return None

    def reply_key(self, prompt: Prompt) -> str:
        """Thresholds and weights are no part of it: they only change how the reply is read."""
        question = [self.ref.id, prompt.system, prompt.user, prompt.image, prompt.schema, self._respondent.identity]
        return REPLY_KEY + fingerprint(dump_bytes([*question, *prompt.images])) + draw_suffix()

    async def score(self, shown: Prompt) -> Execution:
        return await self._score(shown, self._respondent.respond, self._replies)

    async def score_with(self, shown: Prompt, respond: Respond) -> Execution:
        """With a reply that came by another way, whatever it remembers."""
        return await self._score(shown, respond, {})

    async def _score(self, shown: Prompt, respond: Respond, replies: Mapping[str, Exchange]) -> Execution:
        execution = Execution([], model=self._respondent.model_name, cut=list(shown.cuts))
        key, started = self.reply_key(shown), time.perf_counter()
        try:
            if exchange := replies.get(key):
                if exchange.content_type == UNREADABLE:
                    return self._given_up(exchange)
                answer, execution.saved = Answer(exchange.reply), execution.cost_of([exchange])
            else:
                answer = await respond(shown, execution)
            execution.raw = answer.text
            if answer.flaw:
                raise ValueError(answer.flaw)
            execution.scores = shown.read(answer.text, self.ref.metric, self._threshold)
            execution.exchanges = [exchange or Exchange(key, answer.text, "text/plain", execution.usage.usd)]
        except ModelError as failure:
            execution.raw, execution.tried_enough = failure.body, True
            execution.scores = [Score.unmeasured(self.ref.metric, "grader_error", str(failure))]
        except ValueError as problem:
            quoted = f"\nreply: {execution.raw[-500:]}" if execution.raw else ""
            execution.scores = [Score.unmeasured(self.ref.metric, "grader_error", f"The reply {problem}.{quoted}")]
            execution.unreadable = [Exchange(key, execution.scores[0].detail or "", UNREADABLE, execution.usage.usd)]
        execution.latency_ms = (time.perf_counter() - started) * 1000
        return execution

    def _given_up(self, exchange: Exchange) -> Execution:
        failure = Score.unmeasured(self.ref.metric, "grader_error", exchange.reply)
        execution = Execution([failure], unreadable=[exchange], saved=Execution.cost_of([exchange]))
        execution.give_up()
        return execution

    async def close(self) -> None:
        await self._respondent.close()
