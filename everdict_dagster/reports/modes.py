"""The table of failure modes."""

from everdict_dagster.records.data.judgments import FailureMode
from everdict_dagster.reports.page import Page, Table, brief
from everdict_dagster.reports.shown import ShownList


def modes_page(modes: list[FailureMode]) -> Page:
    if not modes:
        return Page("", ["Nobody has marked a failure mode."])
    rows = [
        (one.mode, f"{one.runs:,} of {one.judged_runs:,}", f"{one.marks:,}", brief(", ".join(one.examples), 80))
        for one in modes
    ]
    return Page("", [], [Table("", ("Failure mode", "Judged runs", "Marks", "Such as"), rows, figures=(1, 2))])


class ShownModes(ShownList[FailureMode]):
    def _page(self) -> Page:
        return modes_page(self)

    def _columns(self) -> list[str]:
        return list(FailureMode.model_fields)
