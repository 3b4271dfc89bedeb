"""How the reasons for a decision show in a notebook."""

from collections.abc import Iterable, Sequence

from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.reports.page import Page, Table
from everdict_dagster.reports.shown import Row, Showing


class ShownExplanation(Showing, Explanation):
    def _page(self) -> Page:
        more = [f"{self.more_cases:,} more cases are not listed."] if self.more_cases else []
        table = Table("", ("Case", "Why"), [(case.case_id, case.why) for case in self.cases])
        return Page(f"{self.evaluation.suite} / {self.evaluation.name}", [*self.changes, *more], [table])

    def _columns(self) -> Sequence[str]:
        return ("case_id", "why")

    def _rows(self) -> Iterable[Row]:
        return ({"case_id": case.case_id, "why": case.why} for case in self.cases)
