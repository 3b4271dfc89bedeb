"""Results that show themselves as tables and charts in a notebook."""

from collections import Counter
from collections.abc import Iterable

from everdict_dagster.records.results.authoring import AddedCase
from everdict_dagster.records.results.comparisons import Comparison, JudgeDiff
from everdict_dagster.records.results.planning import Planning
from everdict_dagster.records.results.rejudging import Rejudging
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports import charts
from everdict_dagster.reports.comparisons import comparison_page, judge_diff_page, rejudging_page
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.planning import planning_page
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.reports.shown import Row
from everdict_dagster.reports.shown import Shown as Shown
from everdict_dagster.reports.shown import ShownList as ShownList
from everdict_dagster.reports.variants import variants_page


class ShownScorecard(Scorecard, Shown):
    def _page(self) -> Page:
        return scorecard_page(self)

    def _chart(self) -> str:
        return charts.metrics_chart(self)

    def _rows(self) -> Iterable[Row]:
        verdict = self.verdict
        yield {
            "metric": "verdict",
            "count": verdict.passed + verdict.failed,
            "unmeasured": verdict.undecided,
            "mean": verdict.pass_rate,
            "stderr": verdict.stderr,
            "ci": verdict.ci,
            "pass_rate": verdict.pass_rate,
            "direction": "higher_is_better",
            "distribution": {},
        }
        yield from self.metrics


class ShownScorecards(ShownList[Scorecard]):
    def _page(self) -> Page:
        return variants_page(self)

    def _chart(self) -> str:
        return charts.trend_chart(self)

    def _rows(self) -> Iterable[Row]:
        for card in self:
            yield {
                "evaluation": card.evaluation,
                "harness": str(card.harness) if card.harness else None,
                **dict(card.verdict),
                "usd": card.usage.harness.usd,
                "latency_ms": card.latency_ms.mean if card.latency_ms else None,
                "decision": card.gate.decision if card.gate else None,
                **{metric.metric: metric.mean for metric in card.metrics},
            }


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
