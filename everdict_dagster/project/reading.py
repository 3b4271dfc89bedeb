"""The part of `Project` that looks into stored evaluations. `latest`, `previous` and `baseline` name one too."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import aliases, baselines
from everdict_dagster.records.base.errors import EverdictWarning
from everdict_dagster.records.base.record import validated

if TYPE_CHECKING:
    from everdict_dagster.project.browsing import Browsing
    from everdict_dagster.records.results.explanations import Explanation
    from everdict_dagster.records.results.runs import Selection
    from everdict_dagster.records.results.scorecards import Scorecard
    from everdict_dagster.reports.shown_runs import (
        ShownCase,
        ShownFailures,
        ShownHistory,
        ShownRuns,
        ShownSideBySide,
        ShownSlices,
        ShownSuites,
    )


class Reading:
    _context: Context

    def _named(self, suite: str, name: str, beside: str | None = None) -> str:
        return aliases.named(self._context, suite, name, beside)

    def _check_other(self, suite: str, other: str | None, making: str | None) -> None:
        """Before anything is paid for. A first evaluation has no previous one, which is no mistake."""
        context = self._context
        if other and other not in aliases.ALIASES and other != making and not context.store.scorecard(suite, other):
            baselines.check_usable(context, context.suite(suite), other, making=())

    def browse(self, suite: str, name: str, *, against: str | None = None) -> "Browsing":
        from everdict_dagster.operations.browsing.opened import open_evaluation
        from everdict_dagster.project.browsing import Browsing

        return Browsing(open_evaluation(self._context, suite, name, against))

    def _for_totals(self, suite: str, name: str) -> "Browsing":
        browsing = self.browse(suite, name)
        if not browsing.is_finished:
            problem = f"The evaluation {self._named(suite, name)!r} is unfinished, so this is of its runs so far."
            warnings.warn(problem, EverdictWarning, stacklevel=3)
        return browsing

    def runs(
        self,
        suite: str,
        name: str,
        *,
        only: "Selection | None" = None,
        where: Mapping[str, object] | Sequence[str] = (),
        search: str | None = None,
        sort: str | None = None,
        against: str | None = None,
        limit: int | None = None,
    ) -> "ShownRuns":
        """The evaluation's runs, those that broke first and then those that failed.

        Args:
            only: `broke`, `fixed` or `flaky` for one run of each such case; or `failed`, `undecided` or `passed`.
            where: By column, a value that its slices have.
            search: Text that the case, the trace or a judge's reason has.
            sort: A column, after a `-` for the largest first.
            against: What `broke` and `fixed` are told by. By default its gate's baseline, or else the previous one.
        """
        from everdict_dagster.records.base.json import as_text
        from everdict_dagster.records.results.runs import RunQuery

        if isinstance(where, Mapping):
            where = [f"{column}={'' if value is None else as_text(value)}" for column, value in where.items()]
        query = validated(RunQuery, {"only": only, "where": where, "search": search, "sort": sort, "limit": limit})
        return self.browse(suite, name, against=against).runs(query)

    def run(self, suite: str, name: str, case: str, *, against: str | None = None) -> "ShownCase":
        """A case's runs beside the baseline's, whole: traces, judges' prompts and replies, and people's judgments."""
        return self.browse(suite, name, against=against).case(str(case))

    def slices(self, suite: str, name: str, by: str = "tag") -> "ShownSlices":
        """The pass rate by a column of the dataset, a metric, or a fact of the run such as `tool`."""
        return self._for_totals(suite, name).slices(by)

    def failures(self, suite: str, name: str) -> "ShownFailures":
        """The runs that did not pass, grouped by what they share, the largest group first."""
        return self._for_totals(suite, name).failures()

    def case_history(self, suite: str, case: str, *, offset: int = 0) -> "ShownHistory":
        """Its results in 20 evaluations, after the newest `offset`."""
        from everdict_dagster.operations.browsing.cases import case_history
        from everdict_dagster.reports.shown_runs import ShownHistory

        return ShownHistory.of(case_history(self._context, suite, str(case), offset))

    def side_by_side(self, suite: str, *names: str, offset: int = 0, limit: int = 50) -> "ShownSideBySide":
        from everdict_dagster.operations.browsing.overviews import side_by_side
        from everdict_dagster.reports.shown_runs import ShownSideBySide

        return ShownSideBySide.of(side_by_side(self._context, suite, names, offset, limit))

    def suites(self) -> "ShownSuites":
        from everdict_dagster.operations.browsing.overviews import suite_overviews
        from everdict_dagster.reports.shown_runs import ShownSuites

        return ShownSuites(suite_overviews(self._context))

    def held_against(self, card: "Scorecard", other: str | None = None) -> "Scorecard":
        """With its comparison with another, by default the previous one if that shares a case. It decides nothing."""
        from everdict_dagster.operations.evaluation.finish import score_alike
        from everdict_dagster.operations.results.compare import compare_freely

        context, suite = self._context, card.suite
        if other in (None, "previous") and not context.store.find(suite, "previous"):
            name = aliases.previous(context, context.store.evaluation(suite, card.evaluation))
        else:
            name = self._named(suite, other or "previous", card.evaluation)
        if name is None:
            return card
        score_alike(context, spec := context.stored_suite(suite), name, card.evaluation)
        found = compare_freely(context, spec, name, card.evaluation)
        return card.replace(against=found) if other or len(found.new) < card.cases else card

    def explain(self, card: "Scorecard") -> "Explanation":
        """What changed from its baseline, and the cases that its decision turned on."""
        from everdict_dagster.operations.results.explain import explain
        from everdict_dagster.reports.shown_explanations import ShownExplanation

        return ShownExplanation(**vars(explain(self._context, self._context.stored_suite(card.suite), card)))
