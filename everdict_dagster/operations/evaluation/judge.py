"""One judge on one run: skipping, reuse, the budget and retries."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from everdict_dagster.judges import patterns
from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import costs_money, draw_of, draws_of, is_worth_reusing
from everdict_dagster.operations.evaluation.reuse import Verdicts, key_of
from everdict_dagster.providers.budget import current_budget
from everdict_dagster.providers.draws import drawing_for
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution

if TYPE_CHECKING:
    from everdict_dagster.operations.evaluation.batching import Batching


class Judging:
    def __init__(self, judge: Judge, verdicts: Verdicts | None = None, batching: "Batching | None" = None) -> None:
        self.judge, self._verdicts, self._batching = judge, verdicts, batching
        self._costs_money, self._is_worth_reusing = costs_money(judge), is_worth_reusing(judge)
        judge.remember(verdicts.exchanges if verdicts else {})
        if judge.model and verdicts:
            judge.model.has_measured = verdicts.has_measured

    async def score(
        self, run: Run, on_failed_try: Callable[[Execution], None] | None = None, evaluation: str = ""
    ) -> Execution:
        """With `on_failed_try`, a failure that may pass is handed to it, and tried once more.

        Raises NotNowError if its reply is to come in a batch, which the run's `evaluation` then awaits.
        """
        try:
            shown = await self._shown(run)
        except CannotJudgeError as skip:
            return Execution.skip(self.judge.ref, skip.reason, skip.detail)
        if not self._is_worth_reusing:
            return await self.judge.score(shown)
        with drawing_for(draw_of(self.judge, run)):
            return await self._reuse_or_ask(run, evaluation, shown, on_failed_try)

    async def _reuse_or_ask(
        self, run: Run, evaluation: str, shown: Any, on_failed_try: Callable[[Execution], None] | None
    ) -> Execution:
        key = key_of(shown)
        if self._batching and (collected := await self._batching.collect(run, evaluation, shown)):
            collected.shown_key = key
            if self._verdicts:
                self._verdicts.keep(collected)
            return collected

        async def ask() -> Execution:
            first = await self._ask(run, evaluation, shown, key)
            return await self._again_if_failed(first, run, evaluation, shown, on_failed_try)

        return await (self._verdicts.get(key, ask) if self._verdicts else ask())

    async def _again_if_failed(
        self, first: Execution, run: Run, evaluation: str, shown: Any, on_failed_try: Callable[[Execution], None] | None
    ) -> Execution:
        if not (on_failed_try and first.retryable) or first.tried_enough:
            return first
        on_failed_try(first)
        if self._verdicts:
            self._verdicts.keep(first)
        second = await self._ask(run, evaluation, shown, key_of(shown))
        if first.is_paid_failure and second.is_paid_failure:
            second.give_up()
        return second

    async def score_together(
        self, runs: Sequence[Run], on_failed_try: Callable[[int, Execution], None]
    ) -> dict[int, Execution]:
        """For a judge that is quick, by each run's place. Those that it leaves out are still to be scored.

        Taking each step for all runs, and not all steps for each, suits the processor's caches: it halves the time.
        """
        done: dict[int, Execution] = {}
        shown: dict[int, Any] = {}
        for place, run in enumerate(runs):
            try:
                shown[place] = await self._shown(run)
            except CannotJudgeError as skip:
                done[place] = Execution.skip(self.judge.ref, skip.reason, skip.detail)
        if not self._is_worth_reusing:
            return done | await self._in_turn(shown, list(shown))
        draws = draws_of(self.judge, runs)
        keys = {place: key_of(one, draws[place]) for place, one in shown.items()}

        async def ask(places: list[int]) -> dict[int, Execution]:
            scored = await self._in_turn(shown, places)
            for place, execution in scored.items():
                execution.shown_key = keys[place]
                if not execution.measured:
                    with drawing_for(draws[place]):
                        failed = partial(on_failed_try, place)
                        scored[place] = await self._again_if_failed(execution, runs[place], "", shown[place], failed)
            return scored

        return done | await (self._verdicts.get_each(keys, ask) if self._verdicts else ask(list(keys)))

    async def _in_turn(self, shown: dict[int, Any], places: list[int]) -> dict[int, Execution]:
        return dict(zip(places, await self.judge.score_in_turn([shown[place] for place in places]), strict=False))

    async def _shown(self, run: Run) -> Any:
        try:
            return patterns.at_a_glance(shown_to, self.judge, run)
        except patterns.TakesLongerError:
            return await asyncio.to_thread(shown_to, self.judge, run)

    async def _ask(self, run: Run, evaluation: str, shown: Any, key: str) -> Execution:
        judge, budget = self.judge, current_budget()
        batching = None if self._batching is None or judge.has_replies_for(shown) else self._batching
        if batching and (batched := await batching.ask(run, evaluation, shown)):
            batched.shown_key = None if batched.skipped else key
            return batched
        if judge.model and judge.model.missing_key:
            return Execution.skip(judge.ref, "missing_secret", judge.model.missing_key)
        must_be_admitted = self._costs_money and budget.has_limit and not judge.has_replies_for(shown)
        if must_be_admitted and not await budget.admit():
            return Execution.skip(judge.ref, "unsupported", f"{budget.refusal}.")
        execution = await judge.score(shown)
        execution.shown_key = key
        return execution
