"""Scorecards that show themselves in a notebook. Every evaluation returns one, and few are looked at so."""

from collections.abc import Iterable

from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.shown import Row, Shown, ShownList


class ShownScorecard(Scorecard, Shown):
    def _page(self) -> Page:
        from everdict_dagster.reports.scorecards import scorecard_page

        return scorecard_page(self)

    def _chart(self) -> str:
        from everdict_dagster.reports import charts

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
        from everdict_dagster.reports.variants import variants_page

        return variants_page(self)

    def _chart(self) -> str:
        from everdict_dagster.reports import charts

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
