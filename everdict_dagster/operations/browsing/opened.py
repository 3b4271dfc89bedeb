"""An evaluation as it is looked at: its scorecard as it stands, its runs, and what it is held against."""

from dataclasses import dataclass
from functools import cached_property

from everdict_dagster.operations.browsing.pairs import JudgedPair, pairs_by_run
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import aliases, baselines
from everdict_dagster.operations.results.compare import compare_freely
from everdict_dagster.operations.results.scorecard import compute_scorecard, read_scorecard
from everdict_dagster.operations.results.sides import Sides, sides_of
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.runs import Change
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.store.run_index import RunIndex, index_of


@dataclass
class Opened:
    context: Context
    evaluation: Evaluation
    card: Scorecard
    is_finished: bool
    against: str | None

    @cached_property
    def sides(self) -> Sides:
        """Against what was asked for, else its gate's baseline, else the evaluation before it."""
        context, card = self.context, self.card
        if self.against is None and card.gate:
            return sides_of(context, card, card.gate)
        other = self.against or self._usual_other()
        if other is None or other == card.evaluation:
            return Sides(card)
        if not self.is_finished:
            return Sides(
                card, None, context.store.scorecard(card.suite, context.store.evaluation(card.suite, other).name)
            )
        return sides_of(
            context, card, compare_freely(context, context.stored_suite(card.suite), other, card.evaluation)
        )

    def _usual_other(self) -> str | None:
        suite = self.context.stored_suite(self.card.suite)
        baseline = baselines.name_of(self.context, suite, self.evaluation) if suite.is_gated else None
        if baseline and not self.is_finished and self.context.store.scorecard(suite.id, baseline):
            return baseline
        return aliases.previous(self.context, self.evaluation)

    @cached_property
    def index(self) -> RunIndex:
        """By its own judges, unless it is held against another that only the other's judges have scored too."""
        card = self.sides.card if self.against else self.card
        return index_of(self.context.store, self.evaluation, card.judges, card.voting)

    @cached_property
    def pairs(self) -> dict[str, list[JudgedPair]]:
        """By run."""
        may_have_any = self.card.gate or any(spec.kind == "pairwise" for spec in self.context.config.judges)
        return pairs_by_run(self.context, self.sides) if may_have_any else {}

    def losses(self, run_id: str) -> list[str]:
        return list(dict.fromkeys(one.loss for one in self.pairs.get(run_id, ()) if one.loss))

    @cached_property
    def changes(self) -> dict[str, Change]:
        """By case."""
        if (comparison := self.sides.comparison) is None:
            return {}
        broke: dict[str, Change] = dict.fromkeys(comparison.broke, "broke")
        return broke | dict.fromkeys(comparison.fixed, "fixed")


def open_evaluation(context: Context, suite: str, name: str, against: str | None = None) -> Opened:
    store, spec = context.store, context.stored_suite(suite)
    evaluation = store.evaluation(suite, aliases.named(context, suite, name))
    against = aliases.named(context, suite, against, evaluation.name) if against else None
    card, is_finished = read_scorecard(context, suite, evaluation.name), baselines.is_finished(context, evaluation)
    if store.scorecard(suite, evaluation.name) and (card.pending or not is_finished):
        index = index_of(store, evaluation, card.judges, card.voting)
        if not is_finished or index.counts != (card.verdict.passed, card.verdict.failed):  # it has been taken further
            card, is_finished = compute_scorecard(context, spec, evaluation, card.judges)[0], False
    return Opened(context, evaluation, card, is_finished, against)
