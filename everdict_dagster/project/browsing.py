"""`project.browse`: one evaluation, looked into."""

from everdict_dagster.operations.browsing import cases, columns, failures, overviews, runs, slices
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.results.cases import CaseRuns
from everdict_dagster.records.results.overviews import EvaluationOverview
from everdict_dagster.records.results.runs import FailureGroup, RunPage, RunQuery, RunSlice


class Browsing:
    """It shows the evaluation as it was when this was made, however many questions are asked."""

    def __init__(self, opened: Opened) -> None:
        self._opened, self.is_finished = opened, opened.is_finished

    def overview(self) -> EvaluationOverview:
        return overviews.evaluation_overview(self._opened)

    def runs(self, query: RunQuery) -> RunPage:
        return runs.run_page(self._opened, query)

    def case(self, case_id: str) -> CaseRuns:
        return cases.case_runs(self._opened, case_id)

    def slices(self, by: str) -> list[RunSlice]:
        return slices.slices(self._opened, by)

    def failures(self) -> list[FailureGroup]:
        return failures.failure_groups(self._opened.index)

    def columns(self) -> dict[str, list[str]]:
        """What it can be sliced, filtered and sorted by, under a heading each."""
        return columns.column_names(self._opened)
