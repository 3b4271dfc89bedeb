"""`project.browse`: one evaluation, looked into."""

from collections.abc import Mapping
from typing import Any

from everdict_dagster.operations.browsing import cases, columns, failures, overviews, runs, slices
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.results.overviews import EvaluationOverview
from everdict_dagster.records.results.runs import RunQuery
from everdict_dagster.reports.shown_runs import ShownCase, ShownFailures, ShownRuns, ShownSlices


class Browsing:
    """It shows the evaluation as it was when this was made, however many questions are asked."""

    def __init__(self, opened: Opened) -> None:
        self._opened, self.is_finished = opened, opened.is_finished

    def overview(self) -> EvaluationOverview:
        return overviews.evaluation_overview(self._opened)

    def runs(self, query: RunQuery | Mapping[str, Any]) -> ShownRuns:
        return ShownRuns.of(
            runs.run_page(self._opened, query if isinstance(query, RunQuery) else validated(RunQuery, dict(query)))
        )

    def case(self, case_id: str) -> ShownCase:
        return ShownCase.of(cases.case_runs(self._opened, case_id))

    def slices(self, by: str) -> ShownSlices:
        return ShownSlices(slices.slices(self._opened, by), by)

    def failures(self) -> ShownFailures:
        return ShownFailures(failures.failure_groups(self._opened))

    def columns(self) -> dict[str, list[str]]:
        """What it can be sliced, filtered and sorted by, under a heading each."""
        return columns.column_names(self._opened)
