"""Results that show themselves as tables and charts in a notebook."""

from typing import Self, cast

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.results.calibration import Calibration
from everdict_dagster.records.results.comparisons import Comparison, JudgeDiff
from everdict_dagster.records.results.planning import Planning
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports import charts
from everdict_dagster.reports.comparisons import comparison_page, judge_diff_page
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.people import calibration_page
from everdict_dagster.reports.planning import planning_page
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.reports.templating import render
from everdict_dagster.reports.variants import variants_page


class _Shown(Record):
    @classmethod
    def of(cls, record: Record) -> Self:
        return cast("Self", cls.model_construct(**dict(record)))


def _html(page: Page, chart: str = "") -> str:
    return render("notebook.html", page=page, chart=chart)


class ShownScorecard(Scorecard, _Shown):
    def _repr_html_(self) -> str:
        return _html(scorecard_page(self), charts.metrics_chart(self))


class ShownScorecards(list[Scorecard]):
    def _repr_html_(self) -> str:
        return _html(variants_page(self))


class ShownComparison(Comparison, _Shown):
    def _repr_html_(self) -> str:
        return _html(comparison_page(self))


class ShownPlanning(Planning, _Shown):
    def _repr_html_(self) -> str:
        return _html(planning_page(self))


class ShownJudgeDiff(JudgeDiff, _Shown):
    def _repr_html_(self) -> str:
        return _html(judge_diff_page(self))


class ShownCalibration(Calibration, _Shown):
    def _repr_html_(self) -> str:
        return _html(calibration_page(self), charts.calibration_chart(self))
