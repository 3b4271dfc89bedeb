"""How runs, cases and groups of them show in a notebook."""

from collections.abc import Iterable, Sequence

from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.cases import CaseHistory, CaseResult, CaseRuns
from everdict_dagster.records.results.overviews import SideBySide, SuiteOverview
from everdict_dagster.records.results.runs import FailureGroup, RunPage, RunRow, RunSlice
from everdict_dagster.reports import charts
from everdict_dagster.reports.page import NOTHING, Page, Table, brief, opening, percent, percent_range
from everdict_dagster.reports.runs import case_page, failures_page, runs_page, slices_page
from everdict_dagster.reports.shown import Row, Shown, ShownList

_MOST_BARS = 30


def _values(scores: Iterable[Score]) -> dict[str, float | None]:
    return {score.metric: score.value if score.status == "measured" else None for score in scores}


class ShownRuns(RunPage, Shown):
    def _page(self) -> Page:
        return runs_page(self)

    def _columns(self) -> Sequence[str]:
        return [name for name in RunRow.model_fields if name != "scores"]

    def _rows(self) -> Iterable[Row]:
        return ({name: value for name, value in run if name != "scores"} | _values(run.scores) for run in self.runs)


class ShownCase(CaseRuns, Shown):
    def _page(self) -> Page:
        return case_page(self)

    def _rows(self) -> Iterable[Row]:
        wanted = ("run_id", "trial", "outcome", "output", "reasons", "error", "duration_ms")
        for evaluation, runs in ((self.evaluation, self.runs), (self.baseline, self.baseline_runs)):
            for run in runs:
                scores = _values(score for lane in run.judges for score in lane.scores)
                facts = {name: getattr(run, name) for name in wanted}
                yield {"evaluation": evaluation, **facts, "usd": run.usage.usd if run.usage.calls else None, **scores}


class ShownSlices(ShownList[RunSlice]):
    _item = RunSlice

    def __init__(self, slices: Iterable[RunSlice], by: str) -> None:
        super().__init__(slices)
        self._by = by

    def _page(self) -> Page:
        return slices_page(self._by, self)

    def _rows(self) -> Iterable[Row]:
        return ({"value": one.value, "cases": one.cases, **dict(one)} for one in self)

    def _chart(self) -> str:
        bars = [charts.Bar(one.value or "(none)", one.pass_rate, one.ci) for one in self if one.pass_rate is not None]
        title = f"Pass rate by {self._by}, with 95% intervals"
        return charts.interval_chart(title, bars) if 0 < len(bars) <= _MOST_BARS else ""


class ShownFailures(ShownList[FailureGroup]):
    _item = FailureGroup

    def _page(self) -> Page:
        return failures_page(self)


class ShownHistory(CaseHistory, Shown):
    def _page(self) -> Page:
        rows = [
            (
                one.evaluation + (" (another task or answer)" if one.is_changed else ""),
                ", ".join(one.outcomes.values()),
                brief(one.output or "", 120),
                brief(" ".join(one.reasons)),
            )
            for one in self.results
        ]
        older = [f"{self.older:,} more are older: `offset={self.next_offset}`."] if self.older else []
        table = Table("", ("Evaluation", "Trials", "Output", "Why"), rows)
        return Page(f"{self.suite}, case {self.case_id}", [brief(self.task), *older], [table])

    def _columns(self) -> Sequence[str]:
        return list(CaseResult.model_fields)

    def _rows(self) -> Iterable[Row]:
        return self.results


class ShownSideBySide(SideBySide, Shown):
    def _page(self) -> Page:
        names = [card.evaluation for card in self.scorecards]
        rows = [
            (case.case_id, *(_passes(result) for result in case.results), opening(case.task, 100))
            for case in self.cases
        ]
        line = f"They differ on {self.differing:,} of {self.total:,} cases. Here are {len(rows):,}."
        return Page(self.suite, [line], [Table("", ("Case", *names, "Task"), rows, range(1, len(names) + 1))])

    def _rows(self) -> Iterable[Row]:
        for case in self.cases:
            rates = {
                f"pass_rate:{card.evaluation}": result[0] / sum(result[:2]) if result and any(result[:2]) else None
                for card, result in zip(self.scorecards, case.results, strict=True)
            }
            yield {"case_id": case.case_id, "task": case.task, **rates}

    def _chart(self) -> str:
        return charts.trend_chart(self.scorecards)


def _passes(result: tuple[int, int, int] | None) -> str:
    if result is None:
        return NOTHING
    passed, failed, runs = result
    undecided = f", {runs - passed - failed} undecided" if runs > passed + failed else ""
    return f"{passed} of {passed + failed}{undecided}"


class ShownSuites(ShownList[SuiteOverview]):
    def _page(self) -> Page:
        rows = [
            (
                one.suite,
                f"{one.evaluations:,}",
                one.latest.evaluation if one.latest else NOTHING,
                percent(one.latest.verdict.pass_rate if one.latest else None),
                percent_range(one.latest.verdict.ci if one.latest else None),
                one.latest.gate.decision if one.latest and one.latest.gate else NOTHING,
            )
            for one in self
        ]
        columns = ("Suite", "Evaluations", "Latest", "Pass rate", "95% interval", "Gate")
        return Page("", [] if rows else ["No suite has been evaluated."], [Table("", columns, rows, (1, 3, 4))])

    def _rows(self) -> Iterable[Row]:
        for one in self:
            row: dict[str, object] = {"suite": one.suite, "evaluations": one.evaluations}
            if card := one.latest:
                row |= {"latest": card.evaluation, **dict(card.verdict), "decision": card.gate and card.gate.decision}
            yield row
