"""A calibration as a page, a chart and a DataFrame."""

from collections.abc import Iterable, Iterator, Sequence

from everdict_dagster.records.results.calibration import Agreement, Calibration, Disagreement, SliceAgreement
from everdict_dagster.records.results.looks import Look
from everdict_dagster.reports.charts import Bar, interval_chart
from everdict_dagster.reports.page import (
    NOTHING,
    Page,
    Table,
    brief,
    counted,
    number,
    number_range,
    percent,
    percent_range,
    spending,
)
from everdict_dagster.reports.shown import Row, Shown, ShownList

_MOST_ROWS = 20


def signed(value: float | None) -> str:
    return NOTHING if value is None else f"{value:+.2f}"


def figure_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A name, and then figures."""
    return Table(title, columns, list(rows), range(1, len(columns)))


def looks_lines(looks: Sequence[Look]) -> list[str]:
    if not looks:
        return ["The test cases have not been looked at."]
    warning = " If earlier looks guided your changes, test figures flatter the judge." if len(looks) > 1 else ""
    return [f"The test cases have been looked at {counted(len(looks), 'time')}.{warning}"]


def looks_table(looks: Sequence[Look]) -> Table:
    rows = [(f"{one.at:%Y-%m-%d %H:%M}", one.how, ", ".join(one.judges), f"{one.runs:,}") for one in looks]
    title = "Looks at the test cases" if len(rows) <= _MOST_ROWS else f"The last {_MOST_ROWS} looks at the test cases"
    return Table(title, ("When (UTC)", "By", "Judges", "Runs"), rows[-_MOST_ROWS:], (3,))


def _lines(result: Calibration) -> Iterator[str]:
    if result.n:
        runs = counted(result.n, f"{result.split} run" if result.split else "run")
        share, kappa = percent(result.accuracy), number(result.kappa)
        yield f"{result.judge} agrees with people on {share} of {runs}; kappa {kappa}."
        if result.labels:
            yield f"Always giving people's commonest answer would agree on {percent(result.always_commonest)}."
        else:
            yield (
                f"It passes {percent(result.tpr)} of what people pass, and fails {percent(result.tnr)} of what they "
                f"fail. Always saying yes would agree on {percent(result.always_yes)}."
            )
    elif not result.ranked:
        yield f"No run has both a pass or fail from {result.judge} and a majority of people's judgments."
    if result.ranked:
        yield (
            f"Against people's mean on {counted(result.ranked, 'run')}: Spearman {number(result.spearman)}, "
            f"Kendall's tau-b {number(result.kendall)}, weighted kappa {number(result.weighted_kappa)}."
        )
    yield f"Left out: {counted(result.ties, 'tie')} among people, and {result.unmeasured:,} that it did not score."
    if (people := result.people).runs:
        yield (
            f"People agree {percent(people.agreement)} of the time ({percent_range(people.agreement_ci)}) "
            f"on {counted(people.runs, 'run')}; Krippendorff's alpha {number(people.alpha)}."
        )
    yield from looks_lines(result.looks)
    if result.split is None and result.looks:
        yield "These figures include the test cases. While you change a judge, use `--split train` or `--split dev`."
    yield from result.notes
    if result.usage.calls:
        yield f"Spent: {spending(result.usage)}."


def _agreement_cells(one: Agreement | SliceAgreement) -> tuple[str, ...]:
    accuracy = percent(one.accuracy), percent_range(one.accuracy_ci)
    return f"{one.n:,}", *accuracy, percent(one.tpr), percent(one.tnr), number(one.kappa)


def _judge_tables(judges: Sequence[Agreement]) -> Iterator[Table]:
    yield figure_table(
        "Judges" if len({one.n for one in judges}) == 1 else "Judges, each on the runs that it scored",
        ("Judge", "Runs", "Accuracy", "95% interval", "TPR", "TNR", "Kappa", "95% interval"),
        ((one.judge, *_agreement_cells(one), number_range(one.kappa_ci)) for one in judges if one.n or not one.ranked),
    )
    yield figure_table(
        f"Against {judges[0].judge}, on the runs that both scored",
        ("Judge", "Runs", "The first", "This one", "Difference", "Kappa gained", "95% interval"),
        (
            (
                one.judge,
                f"{same.n:,}",
                percent(same.first_accuracy),
                percent(same.accuracy),
                f"{100 * (same.accuracy - same.first_accuracy):+.1f} points, p = {same.p_value:.2g}",
                signed(same.kappa_delta),
                number_range(same.kappa_delta_ci),
            )
            for one in judges
            if (same := one.same_runs)
        ),
    )
    yield figure_table(
        "Against people's mean",
        ("Judge", "Runs", "Spearman", "Kendall", "Weighted kappa"),
        (
            (one.judge, f"{one.ranked:,}", number(one.spearman), number(one.kendall), number(one.weighted_kappa))
            for one in judges
            if one.ranked
        ),
    )


def _confusion(result: Calibration) -> Table:
    if result.labels:
        counts = {(one.judge, one.people): one.runs for one in result.labels}
        names = sorted({name for pair in counts for name in pair})
        rows = [(f"says {own}", *(f"{counts.get((own, theirs), 0):,}" for theirs in names)) for own in names]
        return figure_table("Confusion", (result.judge, *(f"People say {name}" for name in names)), rows)
    table = result.confusion
    cells = [
        ("passes", f"{table.both_pass:,}", f"{table.only_judge_passes:,}"),
        ("fails", f"{table.only_people_pass:,}", f"{table.both_fail:,}"),
    ]
    return figure_table("Confusion", (result.judge, "People say yes", "People say no"), cells if result.n else [])


def _people_tables(result: Calibration) -> Iterator[Table]:
    yield figure_table(
        "Each person",
        ("Person", "Labelled", "With the judge", "Of", "Kappa", "With the others", "Of"),
        (
            (
                one.person,
                f"{one.labelled:,}",
                percent(one.accuracy),
                f"{one.n:,}",
                number(one.kappa),
                percent(one.with_others),
                f"{one.shared:,}",
            )
            for one in result.persons[:_MOST_ROWS]
        ),
    )
    yield figure_table(
        "Between people",
        ("People", "Runs", "Kappa", "Weighted kappa"),
        (
            (f"{one.first}, {one.second}", f"{one.runs:,}", number(one.kappa), number(one.weighted_kappa))
            for one in result.people.pairs[:_MOST_ROWS]
        ),
    )


def _disagreements_table(found: Sequence[Disagreement], most: int) -> Table:
    rows = [
        (
            f"{one.evaluation}/{one.case_id}",
            brief(one.task or "", 100),
            brief(one.output or "", 100),
            brief(": ".join(filter(None, (one.judge_said, one.judge_reason))), 120),
            brief("; ".join(one.people_reasons) or one.people_said, 120),
        )
        for one in found[:most]
    ]
    title = (
        f"Disagreements ({len(found):,})" if len(found) <= most else f"The first {most} of {len(found):,} disagreements"
    )
    return Table(title, ("Case", "Task", "Output", "Judge", "People"), rows)


def calibration_page(result: Calibration) -> Page:
    slices = ((NOTHING if one.value is None else one.value, *_agreement_cells(one)) for one in result.slices)
    tables = [
        *_judge_tables([result, *result.others]),
        _confusion(result),
        figure_table(
            f"By {result.by}", (result.by or "", "Runs", "Accuracy", "95% interval", "TPR", "TNR", "Kappa"), slices
        ),
        *_people_tables(result),
        _disagreements_table(result.disagreements, _MOST_ROWS),
        looks_table(result.looks if result.split == "test" else []),
    ]
    return Page(f"{result.suite}: calibration", list(_lines(result)), [table for table in tables if table.rows])


def calibration_chart(result: Calibration) -> str:
    """A judge that scored other runs than the first is drawn beside the first on those that they share."""
    bars = [] if result.accuracy is None else [Bar(result.judge, result.accuracy, result.accuracy_ci)]
    for one in result.others:
        if (same := one.same_runs) and not same.n == one.n == result.n:
            bars.append(Bar(f"{result.judge}, {same.n:,} shared", same.first_accuracy, None))
            bars.append(Bar(f"{one.judge}, {same.n:,} shared", same.accuracy, None))
        elif one.accuracy is not None:
            bars.append(Bar(one.judge if same else f"{one.judge}, other runs", one.accuracy, one.accuracy_ci))
    return interval_chart("Agreement with people, with 95% intervals", bars)


class ShownDisagreements(ShownList[Disagreement]):
    def _page(self) -> Page:
        return Page("", [] if self else ["There are no disagreements."], [_disagreements_table(self, len(self))])

    def _columns(self) -> Sequence[str]:
        return list(Disagreement.model_fields)


class ShownCalibration(Calibration, Shown):
    """Its frame has a row for each judge. Its lists have frames of their own."""

    @classmethod
    def showing(cls, result: Calibration) -> ShownCalibration:
        lists = {name: ShownList(getattr(result, name)) for name in ("persons", "slices", "looks")}
        others = [one.replace(disagreements=ShownDisagreements(one.disagreements)) for one in result.others]
        return cls.of(result.replace(disagreements=ShownDisagreements(result.disagreements), others=others, **lists))

    def _rows(self) -> Iterator[Row]:
        for one in (self, *self.others):
            row = {name: getattr(one, name) for name in Agreement.model_fields if name not in ("labels", "same_runs")}
            yield (
                row
                | {"disagreements": len(one.disagreements)}
                | ({"same_runs": one.same_runs} if one.same_runs else {})
            )

    def _page(self) -> Page:
        return calibration_page(self)

    def _chart(self) -> str:
        return calibration_chart(self)
