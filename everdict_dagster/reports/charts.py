"""Charts as SVG, which Dagster, a browser and a notebook all show with no script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.templating import render

_LABEL_CHARS = 44
_MOST_DATES = 7


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    interval: Interval | None
    alarming: bool = False


@dataclass(frozen=True)
class Point:
    bar: Bar
    time: datetime
    is_baseline: bool


def interval_chart(title: str, bars: Sequence[Bar]) -> str:
    """Shares from 0 to 1, one a row, each with its interval."""
    labels = [bar.label if len(bar.label) <= _LABEL_CHARS else f"…{bar.label[1 - _LABEL_CHARS :]}" for bar in bars]
    left = 24 + 7 * max(map(len, labels), default=0)
    return render("intervals.svg", title=title, rows=list(zip(labels, bars, strict=True)), left=left)


def _pass_rates(cards: Sequence[Scorecard]) -> list[Bar]:
    return [
        Bar(card.evaluation, card.verdict.pass_rate, card.verdict.ci, bool(card.gate and card.gate.is_red))
        for card in cards
        if card.verdict.pass_rate is not None
    ]


def trend_chart(cards: Sequence[Scorecard]) -> str:
    bars = _pass_rates(cards)
    return interval_chart("Pass rate by evaluation, with 95% intervals", bars) if bars else ""


def timeline_chart(cards: Sequence[Scorecard], explanation: Explanation | None) -> str:
    """The last card's baseline is marked, and is shown however old it is."""
    if not cards:
        return ""
    shown, last = {card.evaluation: card for card in cards}, cards[-1]
    if explanation and explanation.baseline and explanation.baseline.judges == last.judges:
        shown.setdefault(explanation.baseline.evaluation, explanation.baseline)
    times = {name: card.created_at for name, card in shown.items()} | (explanation.began if explanation else {})
    baseline = last.gate.baseline if last.gate else None
    points = [Point(bar, times[bar.label], bar.label == baseline) for bar in _pass_rates(list(shown.values()))]
    if explanation:  # a scorecard's own time is that of its last judging
        points.sort(key=lambda point: point.time)
    return render("timeline.svg", points=points, label_every=ceil(len(points) / _MOST_DATES)) if points else ""


def metrics_chart(card: Scorecard) -> str:
    unbounded = {judge.metric for judge in card.judges if judge.unbounded}
    bars = [Bar("verdict", card.verdict.pass_rate, card.verdict.ci)] if card.verdict.pass_rate is not None else []
    bars += [
        Bar(metric.metric, metric.mean, metric.ci)
        for metric in card.metrics
        if metric.mean is not None
        and metric.metric not in unbounded
        and all(0 <= end <= 1 for end in metric.ci or (metric.mean,))
    ]
    return interval_chart("Means, with 95% intervals", bars) if bars else ""


def comparison_chart(comparison: Comparison) -> str:
    """The two pass rates. The interval that matters is that of their difference, so they have none."""
    before, after = comparison.verdict.baseline, comparison.verdict.candidate
    if before is None or after is None:
        return ""
    bars = [Bar(comparison.baseline or "", before, None), Bar(comparison.candidate, after, None, comparison.is_red)]
    return interval_chart("Pass rate on the shared cases", bars)


def markdown_image(svg: str, description: str) -> str:
    return f"![{description}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
