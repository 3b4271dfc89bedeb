"""Running an evaluation only as far as its decision needs: stopping early, and adding trials."""

import logging
from dataclasses import replace
from functools import cached_property

from everdict_dagster.operations.evaluation import loop
from everdict_dagster.operations.evaluation.finish import update_baseline
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.extents import Extent
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.stats import spending
from everdict_dagster.store import tallies


class Extending:
    def __init__(self, plan: Plan, evaluation: Evaluation) -> None:
        self._plan, self._store, self._gate = plan, plan.context.store, plan.suite.policy
        self._chosen = baselines.chosen_for(plan.context, evaluation, plan.baseline)
        self.evaluation = evaluation

    def run(self) -> Evaluation:
        """Each step is finished and judged before the next is chosen, so slow runs count as much as quick ones."""
        self.begin()
        plan, had_work = replace(self._plan, keeps_agent=True), False
        try:
            while True:
                had_work |= bool(fill(plan, [self.evaluation], plan.judges_of(self.evaluation)))
                if not self.go_on():
                    break
        finally:
            if plan.agent:
                loop.wait_for(plan.agent.harness.close())
        if not had_work:
            logging.getLogger(__name__).info("%s was resumed: it was complete, so nothing ran.", self.evaluation.name)
        return self.evaluation

    def begin(self) -> None:
        evaluation = self.evaluation
        if evaluation.stopped_early and not self._plan.stop_early:
            self._extend(Extent(trials=evaluation.trials))
        elif self._plan.stop_early and (extent := self._first_look()):
            self._extend(extent)

    def go_on(self) -> bool:
        """Whether it was given more runs to make."""
        runs = self.evaluation.runs
        if (extent := self.next_extent()) and (extent := self._within_budget(extent)) != self.evaluation.last_extent:
            self._extend(extent)
        return self.evaluation.runs > runs

    def next_extent(self) -> Extent | None:
        evaluation = self.evaluation
        if not (evaluation.stopped_early or (evaluation.auto_trials and self._is_open)):
            return None
        if self._becomes_baseline:
            return None if evaluation.is_partial else spending.for_a_baseline(self._outcomes(), self._gate)
        return spending.for_a_candidate(self._baseline, self._outcomes(), self._gate) if self._baseline else None

    def _extend(self, extent: Extent) -> None:
        self.evaluation = self._store.extend(self.evaluation, extent)

    @cached_property
    def _is_open(self) -> bool:
        """Trials that are added on a later day would bring in a provider's drift, which is what the gate looks for."""
        card = self._store.scorecard(self.evaluation.suite, self.evaluation.name)
        if card is None:
            return self._plan.by_own_judges
        was_cut_short = card.pending or card.stopped_early or any(not added.runs for added in card.added_trials)
        is_pinned = self._store.baseline(card.suite) == card.evaluation
        is_named = card.evaluation in (self._plan.suite.baseline, self._chosen)
        is_in_use = self._becomes_baseline and (is_pinned or (is_named and not card.unfit))
        return bool(was_cut_short) and not is_in_use and self._plan.by_own_judges

    @cached_property
    def _becomes_baseline(self) -> bool:
        plan = self._plan
        name = baselines.name_of(plan.context, plan.suite, self.evaluation, self._chosen)
        return plan.promote or name in (None, self.evaluation.name)

    @cached_property
    def _baseline(self) -> Outcomes | None:
        plan = self._plan
        update_baseline(plan, self.evaluation)
        found = baselines.find(plan.context, plan.suite, self.evaluation, self._chosen)
        if isinstance(found, Evaluation):
            return baselines.outcomes_of(
                plan.context, plan.suite, found, plan.refs_of(self.evaluation), self.evaluation
            )
        return found

    def _outcomes(self) -> Outcomes:
        with self._store.read(self.evaluation, self._plan.refs_of(self.evaluation)) as reader:
            return tallies.outcomes(reader, self._plan.suite.verdict)

    def _first_look(self) -> Extent | None:
        evaluation = self.evaluation
        if evaluation.last_extent or evaluation.subset or self._becomes_baseline or not evaluation.dataset:
            return None
        with self._store.read(evaluation) as reader:
            if reader.run_statuses():  # it began in the dataset's order
                return None
        case_ids = {case_id for case_id, _ in self._store.case_tags(evaluation.dataset.digest)}
        if not (self._baseline and case_ids.issuperset(self._baseline.case_ids)):  # no sample shows what is gone
            return None
        return spending.first_look(evaluation.cases, evaluation.trials, sorted(case_ids & set(self._gate.critical)))

    def _within_budget(self, extent: Extent) -> Extent:
        """With as many of the added trials as the budget would cover, at what a run has cost so far."""
        evaluation, budget = self.evaluation, self._plan.budget
        if budget is None or extent.reason is None:
            return extent
        cost = self._store.queries.cost(evaluation)
        limits = ((budget.usd, cost.known_usd), (budget.tokens, cost.tokens))
        most = min(
            (evaluation.runs * limit / spent for limit, spent in limits if limit is not None and spent), default=None
        )
        if most is None or evaluation.cases * extent.trials + extent.probed <= most + 1e-6:
            return extent
        if (trials := int(most / evaluation.cases + 1e-6)) > evaluation.trials:
            return Extent(trials=trials, reason=f"{extent.reason} The budget covers {trials} trials.")
        return evaluation.extent.replace(reason=f"{extent.reason} The budget covers no further trial.")
