"""Results that show themselves as tables and charts in a notebook."""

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
from everdict_dagster.reports.shown import Shown as Shown
from everdict_dagster.reports.shown import ShownList as ShownList
from everdict_dagster.reports.variants import variants_page


class ShownScorecard(Scorecard, Shown):
    def _page(self) -> Page:
        return scorecard_page(self)

    def _chart(self) -> str:
        return charts.metrics_chart(self)


class ShownScorecards(ShownList[Scorecard]):
    def _page(self) -> Page:
        return variants_page(self)


class ShownComparison(Comparison, Shown):
    def _page(self) -> Page:
        return comparison_page(self)


class ShownPlanning(Planning, Shown):
    def _page(self) -> Page:
        return planning_page(self)


class ShownJudgeDiff(JudgeDiff, Shown):
    def _page(self) -> Page:
        return judge_diff_page(self)


class ShownCalibration(Calibration, Shown):
    def _page(self) -> Page:
        return calibration_page(self)

    def _chart(self) -> str:
        return charts.calibration_chart(self)
