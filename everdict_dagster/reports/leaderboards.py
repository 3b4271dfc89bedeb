"""The pages of a leaderboard, a trend and the health of cases, and how each shows in a notebook."""

from collections.abc import Iterable, Sequence
from math import ceil

from everdict_dagster.records.results.leaderboards import CaseHealth, Entry, Health, SuiteHealth, TrendPoint
from everdict_dagster.reports.charts import Bar, Point, interval_chart
from everdict_dagster.reports.page import (
    NOTHING,
    Page,
    Table,
    counted,
    dollars,
    duration,
    number,
    number_range,
    opening,
    percent,
    percent_range,
)
from everdict_dagster.reports.shown import Row, Shown, ShownList
from everdict_dagster.reports.templating import render

_MOST_CASES = 10
_MOST_DATES = 7
_HEALTH: dict[Health, str] = {
    "never_passes": "Never pass",
    "always_passes": "Always pass",
    "flaky": "Flaky",
    "separates": "Tell systems apart",
    "undecided": "Lack verdicts",
}


def _cost(usd: float | None) -> str:
    return NOTHING if usd is None else dollars(usd)


def leaderboard_page(entries: Sequence[Entry]) -> Page:
    ranked = [one for one in entries if one.rank]
    lines, metric = [], ranked[0].metric if ranked else None
    if ranked:
        lines.append(
            f"Ranked by {metric or 'pass rate'} on {counted(ranked[0].cases or 0, 'shared case')}. "
            "Those that share a letter cannot be told apart."
        )
    if most := max((one.cases_left_out or 0 for one in ranked), default=0):
        lines.append(f"Up to {counted(most, 'case')} of each are left out, so figures may differ from the scorecards.")
    lines += [f"{one.evaluation}{'' if one.rank else ' is not ranked'}: {one.note}" for one in entries if one.note]
    rows = [
        (
            str(one.rank),
            one.evaluation,
            " ".join(one.groups),
            number(one.mean) if metric else percent(one.pass_rate),
            number_range(one.mean_ci) if metric else percent_range(one.ci),
            NOTHING if one.pass_rate is None else f"{one.passed:,} of {(one.passed or 0) + (one.failed or 0):,}",
            NOTHING if one.pass_rate is None else f"{one.undecided:,}",
            _cost(one.usd_per_run),
            duration(one.latency_ms),
        )
        for one in ranked
    ]
    figures = ("Mean" if metric else "Pass rate", "95% interval", "Passed", "Undecided", "Cost a run", "Latency")
    return Page("", lines, [Table("", ("Rank", "Evaluation", "Group", *figures), rows, (0, *range(3, 9)))])


def trend_page(points: Sequence[TrendPoint]) -> Page:
    def remarks(point: TrendPoint) -> str:
        facts = {"baseline": point.is_baseline, "subset": point.is_subset, point.status: point.status != "complete"}
        said = [fact.replace("_", " ") for fact, holds in facts.items() if holds]
        return ", ".join([*said, *(f"other {what}" for what in point.changed)])

    has_rates = any(point.pass_rate is not None for point in points)
    metrics = [] if has_rates else list(dict.fromkeys(name for point in points for name in point.means))[:3]
    rows = [
        (
            f"{point.began:%Y-%m-%d %H:%M}",
            point.evaluation,
            *([percent(point.pass_rate), percent_range(point.ci)] if has_rates else []),
            *(number(point.means.get(name)) for name in metrics),
            f"{point.cases:,}",
            _cost(point.usd_per_run),
            duration(point.latency_ms),
            point.decision or NOTHING,
            remarks(point),
        )
        for point in reversed(points)
    ]
    figures = [*(["Pass rate", "95% interval"] if has_rates else metrics), "Cases", "Cost a run", "Latency"]
    lines = [] if points else ["There are no evaluations."]
    if any(point.changed for point in points):
        lines.append("Where the judges or the cases are other than before, a step need not be the agent's doing.")
    columns = ("Began (UTC)", "Evaluation", *figures, "Gate", "")
    return Page("", lines, [Table("Newest first", columns, rows, range(2, 2 + len(figures)))])


def health_page(health: SuiteHealth) -> Page:
    def table(title: str, cases: list[CaseHealth]) -> Table:
        rows = [
            (case.case_id, f"{case.passed:,} of {case.passed + case.failed:,}", opening(case.task, 100))
            for case in cases[:_MOST_CASES]
        ]
        of = f" ({len(rows)} of {len(cases):,})" if len(cases) > len(rows) else ""
        return Table(title + of, ("Case", "Passed", "Task"), rows, (1,))

    lines = [f"{counted(len(health.cases), 'case')} under {counted(len(health.systems), 'system')}."]
    if not health.has_repeats:
        lines.append("No system ran a case twice, so a flaky case cannot be told from one that tells systems apart.")
    if health.cases_left_out:
        lines.append(f"Left out, as not the same in all evaluations: {counted(health.cases_left_out, 'case')}.")
    lines += [f"{name} is left out: {why}" for name, why in health.left_out.items()]
    counts = [(_HEALTH[kind], f"{n:,}", percent(n / len(health.cases))) for kind, n in health.counts.items()]
    backwards = sorted(
        (case for case in health.cases if (case.discrimination or 0) < 0), key=lambda case: case.discrimination or 0
    )
    return Page(
        f"{health.suite}: the health of its cases",
        lines,
        [
            Table("", ("", "Cases", "Share"), counts, (1, 2)),
            table("Never pass: too hard, or wrong", [one for one in health.cases if one.health == "never_passes"]),
            table("Flaky", [one for one in health.cases if one.health == "flaky"]),
            table("Weaker systems do better", backwards),
        ],
    )


class ShownLeaderboard(ShownList[Entry]):
    _item = Entry

    def _page(self) -> Page:
        return leaderboard_page(self)

    def _chart(self) -> str:
        ranked = [one for one in self if one.rank]
        bars = [
            Bar(one.evaluation, value, one.mean_ci if one.metric else one.ci)
            for one in ranked
            if (value := one.mean if one.metric else one.pass_rate) is not None
        ]
        if not bars or not all(one.is_share for one in ranked):
            return ""
        return interval_chart(f"{ranked[0].metric or 'Pass rate'}, with 95% intervals", bars)


class ShownTrend(ShownList[TrendPoint]):
    _item = TrendPoint

    def _page(self) -> Page:
        return trend_page(self)

    def _rows(self) -> Iterable[Row]:
        return ({name: value for name, value in point if name != "means"} | point.means for point in self)

    def _chart(self) -> str:
        baseline = next((one for one in reversed(self) if one.is_baseline), None)
        points = [
            Point(
                Bar(one.evaluation, one.pass_rate, one.ci, one.decision not in (None, "pass", "no_baseline")),
                one.began,
                one is baseline,
            )
            for one in self
            if one.pass_rate is not None
        ]
        return render("timeline.svg", points=points, label_every=ceil(len(points) / _MOST_DATES)) if points else ""


class ShownHealth(SuiteHealth, Shown):
    def _page(self) -> Page:
        return health_page(self)

    def _rows(self) -> Iterable[Row]:
        for case in self.cases:
            rates = {f"pass_rate:{system}": rate for system, rate in case.pass_rates.items()}
            yield {name: value for name, value in case if name != "pass_rates"} | rates

    def _chart(self) -> str:
        bars = [Bar(_HEALTH[kind], count / len(self.cases), None) for kind, count in self.counts.items()]
        return interval_chart("Share of the cases", bars)
