"""Results that show themselves as tables and charts in a notebook."""

from collections import Counter
from collections.abc import Iterable

from everdict_dagster.records.results.authoring import AddedCase
from everdict_dagster.records.results.comparisons import Comparison, JudgeDiff
from everdict_dagster.records.results.planning import Planning
from everdict_dagster.records.results.rejudging import Rejudging
from everdict_dagster.reports import charts
from everdict_dagster.reports.comparisons import comparison_page, judge_diff_page, rejudging_page
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.planning import planning_page
from everdict_dagster.reports.shown import Row, Shown


class ShownComparison(Comparison, Shown):
    def _page(self) -> Page:
        return comparison_page(self)

    def _chart(self) -> str:
        return charts.comparison_chart(self)

    def _rows(self) -> Iterable[Row]:
        return [self.verdict, *self.metrics]


class ShownPlanning(Planning, Shown):
    def _page(self) -> Page:
        return planning_page(self)

    def _rows(self) -> Iterable[Row]:
        return ({**dict(setting), "recommended": setting == self.recommended} for setting in self.settings)


class ShownJudgeDiff(JudgeDiff, Shown):
    def _page(self) -> Page:
        return judge_diff_page(self)

    def _rows(self) -> Iterable[Row]:
        """One for each evaluation."""
        rows: dict[str, dict[str, object]] = {one.evaluation: dict(one) for one in self.evaluations}
        flips = Counter(flip.evaluation for flip in self.flips)
        for name, row in rows.items():
            row |= {"flips": flips[name], "gate_before": None, "gate_after": None}
        for past in self.gates:
            row = rows.setdefault(past.evaluation, {"evaluation": past.evaluation})
            row |= {"gate_before": past.before, "gate_after": past.after}
        return rows.values()


class ShownRejudging(Rejudging, Shown):
    def _page(self) -> Page:
        return rejudging_page(self)

    def _rows(self) -> Iterable[Row]:
        return self.judges


class ShownAddedCase(AddedCase, Shown):
    pass
