"""The pages of judgments and of a calibration."""

from collections.abc import Sequence

from everdict_dagster.records.data.judgments import JudgeClass, Judgment, JudgmentPage, Recording
from everdict_dagster.records.results.calibration import Calibration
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
)

_MOST_ROWS = 20


def _judgments_table(title: str, judgments: Sequence[Judgment]) -> Table:
    rows = [
        (
            one.id,
            one.evaluation,
            one.case_id,
            one.item.key,
            one.verdict + " (ended)" * bool(one.unregistered_at),
            one.person,
            brief(one.reason or "", 80),
        )
        for one in judgments
    ]
    return Table(title, ("Id", "Evaluation", "Case", "Item", "Verdict", "By", "Reason"), rows)


def judgments_page(page: JudgmentPage) -> Page:
    lines = [f"There are more: --cursor {page.next_cursor}"] * page.has_more + ["There are no such judgments."] * (
        not page.data
    )
    return Page("", lines, [_judgments_table("", page.data)])


def recording_page(done: Recording) -> Page:
    line = f"Added {counted(done.added, 'judgment')}; {done.unchanged:,} already there; "
    line += f"{len(done.superseded):,} superseded"
    title = "Superseded" if len(done.superseded) <= _MOST_ROWS else f"The first {_MOST_ROWS} that were superseded"
    blank = f"; {counted(done.blank, 'row')} with no verdict" if done.blank else ""
    return Page("", [f"{line}{blank}."], [_judgments_table(title, done.superseded[:_MOST_ROWS])])


def classes_page(classes: Sequence[JudgeClass]) -> Page:
    rows = [
        (
            one.id,
            one.name + " (retired)" * one.retired,
            f"{one.weight:g}",
            " / ".join(filter(None, (one.suite, one.harness_id))) or "workspace",
            one.description or "",
        )
        for one in classes
    ]
    return Page(
        "", [] if rows else ["There are no classes."], [Table("", ("Id", "Class", "Weight", "Scope", ""), rows, (2,))]
    )


def calibration_page(result: Calibration) -> Page:
    people, table = result.people, result.confusion
    lines = [
        f"{result.judge} agrees with people on {percent(result.accuracy)} of {counted(result.n, 'run')}; "
        f"kappa {number(result.kappa)}."
        if result.n
        else f"No run has both a pass or fail from {result.judge} and a majority of people's judgments.",
        f"Left out: {counted(result.ties, 'tie')} among people, and {result.unmeasured:,} that it did not score.",
    ]
    if people.runs:
        lines.append(
            f"People agree {percent(people.agreement)} of the time ({percent_range(people.agreement_ci)}) "
            f"on {counted(people.runs, 'run')}; Krippendorff's alpha {number(people.alpha)}."
        )
    judges = [
        (
            one.judge,
            f"{one.n:,}",
            percent(one.accuracy),
            percent_range(one.accuracy_ci),
            number(one.kappa),
            number_range(one.kappa_ci),
            NOTHING if one.accuracy_delta is None else f"{100 * one.accuracy_delta:+.1f} points, p = {one.p_value:.2g}",
        )
        for one in (result, *result.others)
    ]
    cells = [
        ("passes", f"{table.both_pass:,}", f"{table.only_judge_passes:,}"),
        ("fails", f"{table.only_people_pass:,}", f"{table.both_fail:,}"),
    ]
    differing = [
        (
            one.evaluation,
            one.case_id,
            "pass" if one.judge_passed else "fail",
            brief(one.judge_reason or "", 120),
            brief("; ".join(one.people_reasons), 120),
        )
        for one in result.disagreements[:_MOST_ROWS]
    ]
    return Page(
        f"{result.suite}: calibration",
        lines,
        [
            Table(
                "Judges",
                ("Judge", "Runs", "Accuracy", "95% interval", "Kappa", "95% interval", "Against the first"),
                judges,
                range(1, 7),
            ),
            Table("Confusion", (result.judge, "People say yes", "People say no"), cells, (1, 2)),
            Table(
                f"Disagreements ({len(result.disagreements):,})",
                ("Evaluation", "Case", "Judge", "Its reason", "People's reasons"),
                differing,
            ),
        ],
    )
