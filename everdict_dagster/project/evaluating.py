"""The part of `Project` that makes evaluations and scores them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from everdict_dagster.operations.results import aliases
from everdict_dagster.project.comparing import Comparing
from everdict_dagster.project.frames import Source, files_of
from everdict_dagster.project.specs import check_references
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.evaluations import Subset
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import BudgetSpec

if TYPE_CHECKING:
    from everdict_dagster.reports.notebook import ShownRejudging


class Evaluating(Comparing):
    def evaluate(
        self,
        suite: str,
        *,
        harness: str | Sequence[str] | None = None,
        name: str | None = None,
        limit: int | None = None,
        cases: Sequence[str] = (),
        tags: Sequence[str] = (),
        fresh: bool = False,
        baseline: str | None = None,
        against: str | None = None,
        stop_early: bool | None = None,
        promote: bool = False,
    ) -> Scorecard | list[Scorecard]:
        """Run a harness over the suite's dataset and judge it. A name that exists is resumed.

        A harness with a matrix, or a list of harnesses, gives a list with a scorecard for each.
        With `fresh`, judges are asked anew even where an equal run already has their verdict.
        With `stop_early`, cases are taken only until the gate's decision is clear; by default as the gate says.
        With `promote`, it is made as the suite's next baseline.
        With `against`, the scorecard also has a comparison with that evaluation, which decides nothing.
        """
        from everdict_dagster.operations.evaluation import evaluate, variants
        from everdict_dagster.reports.shown_scorecards import ShownScorecard, ShownScorecards

        check_references("harness", harness)
        context, spec, subset = self._context, self._context.suite(suite), Subset.of(limit, cases, tags)
        if baseline != "baseline" or context.store.find(suite, baseline):
            baseline = aliases.for_new(context, suite, baseline, name)
        else:
            baseline = None  # each variant finds its own
        self._check_other(suite, against, name)

        def one(harness: str | None, name: str | None) -> Scorecard:
            card = evaluate.evaluate(
                context,
                spec,
                harness=harness,
                name=name,
                subset=subset,
                fresh=fresh,
                baseline=baseline,
                stop_early=stop_early,
                promote=promote,
            )
            return ShownScorecard.of(self.held_against(card, against) if against else card)

        if each := variants.several(context, spec, harness, name):
            cards = variants.evaluate_each(
                context,
                spec,
                each,
                one,
                name=name,
                subset=subset,
                baseline=baseline,
                stop_early=stop_early,
                promote=promote,
            )
            return ShownScorecards(cards)
        return one(harness if isinstance(harness, str) else None, name)

    def import_runs(
        self,
        suite: str,
        *files: Source,
        name: str,
        mapping: Mapping[str, str] | None = None,
        where: Mapping[str, str] | None = None,
        fresh: bool = False,
        baseline: str | None = None,
    ) -> Scorecard:
        """Bring in recorded runs and judge them. `mapping` gives a field's column or JSON Pointer."""
        from everdict_dagster.operations.evaluation.imports import import_runs
        from everdict_dagster.reports.shown_scorecards import ShownScorecard

        spec, baseline = self._context.suite(suite), aliases.for_new(self._context, suite, baseline, name)
        with files_of(files) as paths:
            card = import_runs(
                self._context,
                spec,
                paths,
                name=name,
                mapping=mapping or {},
                where=where or {},
                fresh=fresh,
                baseline=baseline,
            )
        return ShownScorecard.of(card)

    def rejudge(
        self,
        suite: str,
        *,
        evaluations: Sequence[str] = (),
        judges: Sequence[str] = (),
        dry_run: bool = False,
        fresh: bool = False,
        budget_usd: float | None = None,
        batch: bool = False,
    ) -> "ShownRejudging":
        """Score stored runs where scores are missing.

        `judges` gives other versions of the suite's, or further ones; their scorecards move no decision.
        `budget_usd` is for this backfill as a whole, in place of each evaluation's budget.
        With `batch`, model judges use their provider's batch API, at half the price, and this waits until it ends.
        """
        from everdict_dagster.operations.evaluation import rejudge
        from everdict_dagster.reports.notebook import ShownRejudging

        check_references("judge", judges)
        budget = None if budget_usd is None else validated(BudgetSpec, {"usd": budget_usd})
        spec = self._context.suite(suite)
        done = rejudge.rejudge(
            self._context,
            spec,
            names=[self._named(suite, name) for name in evaluations],
            judges=judges,
            dry_run=dry_run,
            fresh=fresh,
            budget=budget,
            batch=batch,
        )
        return ShownRejudging.of(done)
