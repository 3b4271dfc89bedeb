"""One judge's batches during one pass of the pipeline: which runs they answer, and which must wait."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain

from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.prompted import PromptedJudge, request_of
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.evaluation.batch_rules import NotNowError, open_batches
from everdict_dagster.operations.evaluation.batch_status import Tracker
from everdict_dagster.operations.evaluation.batch_submit import Outbox
from everdict_dagster.operations.evaluation.gaps import Gaps
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.tokens import tokens_to_set_aside
from everdict_dagster.providers.batches import Result
from everdict_dagster.providers.budget import Budget, current_budget
from everdict_dagster.providers.failures import ModelError, is_passing
from everdict_dagster.providers.prices import BATCH_SHARE, price_of
from everdict_dagster.providers.protocols import Answer
from everdict_dagster.records.base.errors import StoppedError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Exchange, Execution, Score
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.store.batches import Batch, Item

_UNREADABLE, _UNANSWERED = "unreadable", "unanswered"


class Batching:
    def __init__(self, plan: Plan, judge: Judge, gaps: Sequence[Gaps], worker: str) -> None:
        assert isinstance(judge, PromptedJudge)
        assert judge.model is not None
        self._plan, self._judge, self._model, self._gaps = plan, judge, judge.model, gaps
        self._backfill = plan.backfill.id if plan.backfill else None
        self.tracker = Tracker(plan.context, plan.suite.id, judge.model, gives_up=plan.fresh)
        self._batches = batches = self.tracker.batches
        self._outbox = Outbox(self.tracker, judge.ref, worker, self._backfill, is_left=plan.leaves_batches)
        self._lacking = {run_id for found in gaps for run_id in found.unjudged.get(judge, ())}

        self._open = [(batch, batches.items(batch)) for batch in open_batches(plan, judge)]
        names = {name for batch, _ in self._open for name in batch.evaluations}
        receipts = batches.receipts(names | {found.evaluation.name for found in gaps})
        self._failed_before = {(key.partition(":")[2], ending) for key, ending in receipts.items() if ending}
        self._uncollected: dict[str, list[tuple[Batch, int, Item]]] = defaultdict(list)
        for batch, items in self._open:
            for number, item in enumerate(items):
                if batch.receipt(item.key) not in receipts:
                    self._uncollected[item.key].append((batch, number, item))
        alike = [
            batch for batch in batches.all() if batch.is_of(judge.ref) and batch.model == digest(judge.model.identity)
        ]
        measured = [batch.mean_tokens for batch in alike if batch.mean_tokens]
        self._usual_tokens = measured[-1] if measured else None

        self._results: dict[str, list[Result] | None] = {}
        self._fetching = asyncio.Lock()
        self._spent: dict[str, Usage] = defaultdict(Usage)
        self._awaited: dict[str, set[str]] = defaultdict(set)

    @property
    def has_collected(self) -> bool:
        return bool(self._spent)

    @cached_property
    def _tried(self) -> set[str]:
        """The runs that have a score of this judge, measured or not."""
        tried: set[str] = set()
        for found in self._gaps:
            with self._plan.context.store.read(found.evaluation, [self._judge.ref]) as reader:
                tried.update(reader.tried_runs())
        return tried

    async def take_over(self, budget: Budget) -> None:
        """A backfill's budget covers the batches that it finds outstanding, or a restart would double the limit."""
        estimates: dict[str, Usage] = defaultdict(Usage)
        for batch, _, item in chain.from_iterable(self._uncollected.values()):
            if batch.backfill != self._backfill and item.run_id in self._lacking:
                estimates[batch.token].add(Usage.of_call(item.tokens, 0, item.usd))
        for batch, _ in self._open:
            if batch.token in estimates:
                await budget.correct(Usage(), estimates[batch.token])
                self._batches.note(batch, backfill=self._backfill)

    async def collect(self, run: Run, evaluation: str, prompt: Prompt) -> Execution | None:
        """If this is the run that a request was submitted for. It alone stores the cost, so it reuses nothing."""
        for batch, number, item in self._uncollected.get(self._judge.reply_key(prompt), ()):
            if item.run_id == run.id and (result := await self._result(batch, number, evaluation)):
                execution = await self._read(batch, result, prompt)
                ending = _UNREADABLE if execution.unreadable else _UNANSWERED
                receipt = Exchange(batch.receipt(item.key), ending if execution.retryable else "", "receipt", None)
                execution.exchanges.append(receipt)
                self._spent[batch.token].add(execution.usage)
                if batch.backfill == self._backfill:  # else it was set aside of another budget
                    await current_budget().correct(Usage.of_call(item.tokens, 0, item.usd), execution.usage)
                return execution
        return None

    async def ask(self, run: Run, evaluation: str, prompt: Prompt) -> Execution | None:
        """For a prompt that no stored reply answers. None if the model is to be asked at once."""
        key = self._judge.reply_key(prompt)
        for batch, number, item in self._uncollected.get(key, ()):
            if result := await self._result(batch, number, evaluation):
                execution = await self._read(batch, result, prompt)
                if execution.settled or item.run_id in self._lacking:
                    execution.saved, execution.usage, execution.reused = execution.usage, Usage(), execution.settled
                    return execution
        has_failed = not self._failed_before.isdisjoint([(key, _UNREADABLE), (key, _UNANSWERED)])
        if has_failed and self._plan.only_collects:  # or a request that always fails would be sent for ever
            if run.id in self._tried:
                raise NotNowError
            failure = Score.unmeasured(self._judge.ref.metric, "grader_error", "An equal request failed in a batch.")
            return Execution([failure], tried_enough=True)
        if not self._judge.batch or self._model.missing_key:
            return None
        if key in self._outbox.askers:
            self._outbox.askers[key].add(evaluation)
            raise NotNowError
        if not await (budget := current_budget()).admit():
            return Execution.skip(self._judge.ref, "unsupported", f"{budget.refusal}.")
        tokens = tokens_to_set_aside(prompt, self._model.spec, self._usual_tokens)
        usd = (price := price_of(self._model.spec, tokens)) and price * BATCH_SHARE
        if key not in self._outbox.askers:  # an equal run may have come while the budget was drawn on
            budget.charge(Usage.of_call(tokens.input, tokens.output, usd))
            item = Item(key, evaluation, run.id, usd, tokens.input + tokens.output)
            self._outbox.add(item, self._model.batch_body(request_of(prompt)))
        self._outbox.askers[key].add(evaluation)
        raise NotNowError

    async def _result(self, batch: Batch, number: int, evaluation: str) -> Result | None:
        """None if the batch turns out never to have been made."""
        async with self._fetching:
            if batch.token not in self._results:
                self._results[batch.token] = await self._fetch(batch.token)
        if (results := self._results[batch.token]) is None:
            self._awaited[batch.token].add(evaluation)
            raise NotNowError
        return results[number] if results else None

    async def _fetch(self, token: str) -> list[Result] | None:
        has_ended = False
        with suppress(ModelError):  # whoever waits for it tells of an outage
            has_ended = await self.tracker.has_ended(token)
        if not has_ended:
            return None
        batch = self._batches.get(token)
        if batch.id and not batch.failure:
            try:
                return await self.tracker.api.results(batch.id, token, batch.requests)
            except ModelError as failure:
                if is_passing(failure.status):
                    raise StoppedError(f"{str(failure).rstrip('.')}. The same command collects the batch.") from failure
                self.tracker.give_up_or_raise(batch, failure)
        return [batch.failure] * batch.requests if batch.failure else []

    async def _read(self, batch: Batch, result: Result, prompt: Prompt) -> Execution:
        async def respond(prompt: Prompt, execution: Execution) -> Answer:
            if isinstance(result, str):
                raise ModelError(f"The batch {batch.name} {result}")
            return self._model.read_batched(request_of(prompt), result, execution.usage)

        execution = await self._judge.score_with(prompt, respond)
        execution.latency_ms, execution.tried_enough = None, True
        if execution.unreadable and (self._judge.reply_key(prompt), _UNREADABLE) in self._failed_before:
            execution.give_up()
        return execution

    async def finish(self) -> list[str]:
        """Once the runs and scores are stored. Returns the tokens of the batches that some run awaits."""
        for token, evaluations in self._awaited.items():
            self._batches.note_awaiting(token, evaluations)
        self._close_the_collected()
        try:
            return [*self._awaited, *await self._outbox.submit()]
        finally:
            await self._model.close()

    def _close_the_collected(self) -> None:
        pruned = self._plan.context.store.pruned(self._plan.suite.id)
        for batch, items in self._open:
            if batch.token not in self._awaited:
                receipts = self._batches.receipts(set(batch.evaluations) - pruned)
                if all(batch.receipt(item.key) in receipts or item.evaluation in pruned for item in items):
                    spent = self._spent.get(batch.token, Usage())
                    mean = (
                        [n // spent.calls for n in (spent.input_tokens, spent.output_tokens)] if spent.calls else None
                    )
                    self._batches.close(batch, mean)
