"""The pages of judgments and of a calibration."""

from collections.abc import Sequence

from everdict_dagster.records.data.judgments import JudgeClass, Judgment, JudgmentPage, Recording
from everdict_dagster.reports.page import Page, Table, brief, counted

_MOST_ROWS = 20


def _judgments_table(title: str, judgments: Sequence[Judgment]) -> Table:
    rows = [
        (
            one.id,
            one.evaluation,
            one.case_id,
            one.item.key,
            f"{one.answer} (ended)" if one.unregistered_at else one.answer,
            one.person,
            brief(one.reason or "", 80),
        )
        for one in judgments
    ]
    return Table(title, ("Id", "Evaluation", "Case", "Item", "Verdict", "By", "Reason"), rows)


def judgments_page(page: JudgmentPage) -> Page:
    lines = [f"There are more: --cursor {page.next_cursor}"] if page.has_more else []
    if not page.data:
        lines.append("There are no such judgments.")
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
