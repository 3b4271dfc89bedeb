"""The pages of an evaluation's runs, one case, slices and failures."""

import textwrap
from collections.abc import Iterator, Sequence

from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.results.cases import CaseRuns, Lane, WholeRun
from everdict_dagster.records.results.runs import FailureGroup, RunPage, RunSlice
from everdict_dagster.reports.page import (
    NOTHING,
    Page,
    Table,
    counted,
    number,
    opening,
    outcome_of,
    percent,
    percent_range,
    spending,
)
from everdict_dagster.reports.steps import parting, steps_of


def runs_page(page: RunPage) -> Page:
    rows = [
        (
            run.case_id + (f" #{run.trial}" if run.case_runs > 1 else ""),
            run.outcome + (f", {run.change}" if run.change else ""),
            opening(run.task, 60),
            opening(" ".join(run.reasons) or run.output or "", 200),
        )
        for run in page.runs
    ]
    counts = ", ".join(f"{count:,} {name}" for name, count in page.counts.items() if count and name != "all")
    lines = [f"{counted(page.counts['all'], 'run')}{f': {counts}' if counts else ''}."]
    if not page.is_finished:
        lines.insert(0, f"Unfinished: it is to have {counted(page.runs_asked, 'run')}, and these are those so far.")
    if not page.total:
        lines.append("No run matches.")
    if page.against:
        lines.append(f"Broke and fixed are cases, against {page.against}.")
    if len(rows) < page.total:
        lines.append(f"These are {len(rows):,} of {page.total:,}; --limit gives more.")
    return Page(
        f"{page.suite} / {page.evaluation}", lines, [Table("", ("Case", "Verdict", "Task", "Reason, or output"), rows)]
    )


def case_page(found: CaseRuns, trial: int | None = None) -> Page:
    """One trial of each side, with nothing cut."""
    case, lines = found.case, [*found.notes]
    lines += _labelled("Task", case["task"])
    lines += _labelled("Expected", case["expected"]) if "expected" in case else ()
    if found.changes:
        lines.append(f"Changed from {found.baseline}: {'; '.join(found.changes)}.")
    for setting in found.settings:
        lines += _labelled(setting.name, f"{setting.before or NOTHING} → {setting.after or NOTHING}")
    run = next((one for one in found.runs if trial in (None, one.trial)), None)
    other = next((one for one in found.baseline_runs if run is None or one.trial == run.beside), None)
    if run:
        lines += _side(found.evaluation, run, found.runs, 0, run.parts_at)
    if other:
        start = parting(other.trace, run.trace) if run else 0
        lines += _side(found.baseline_title, other, found.baseline_runs, start, None)
    title = f"{found.suite} / {found.evaluation} / {case['id']}"
    return Page(f"{title}: {found.change}" if found.change else title, lines)


def _side(
    name: str, run: WholeRun, trials: Sequence[WholeRun], start: int | None, parts_at: int | None
) -> Iterator[str]:
    passes = sum(one.outcome == "passed" for one in trials)
    among = f" in trial {run.trial} ({passes} of {len(trials)} trials passed)" if len(trials) > 1 else ""
    yield from ("", f"── {name}: {run.outcome}{among}")
    yield from _labelled("Error", run.error) if run.error else ()
    for lane in run.judges:
        yield from _lane(lane)
    for one in run.judgments:
        if not one.unregistered_at:
            yield from _labelled(f"{one.person} says {one.answer} to the {one.item.key}", one.reason or "")
    yield "Steps: the same." if start is None else "Steps, from where the two part:" if start else "Steps:"
    for step in steps_of(run.trace)[len(run.trace) if start is None else start :]:
        if step.place == parts_at:
            yield "  ▼ Here the two part"
        facts = f" ({', '.join(step.facts)})" if step.facts else ""
        yield from _labelled(f"  {step.title}{facts}", "" if step.body is None else step.body)


def _lane(lane: Lane) -> Iterator[str]:
    if not lane.scores:
        yield f"{lane.judge} has not scored it yet."
    for score in lane.scores:
        figure = number(score.value) if score.value not in (None, 0, 1) or score.passed is None else NOTHING
        said = " ".join(part for part in (outcome_of(score), figure) if part != NOTHING)
        yield from _labelled(f"{score.metric} [{said}]", score.detail or "")
    if lane.usage:
        yield f"    {spending(lane.usage)}"


def _labelled(label: str, value: Json) -> list[str]:
    text = as_text(value).strip()
    if "\n" not in text:
        return [f"{label}: {text}" if text else label]
    return [f"{label}:", textwrap.indent(text, "      ")]


def slices_page(by: str, slices: Sequence[RunSlice]) -> Page:
    rows = [
        (
            "(none)" if one.value is None else opening(one.value, 80),
            percent(one.pass_rate),
            percent_range(one.ci),
            *(f"{count:,}" for count in (one.passed, one.failed, one.undecided, one.cases)),
        )
        for one in slices
    ]
    return Page(
        "",
        tables=[
            Table("", (by, "Pass rate", "95% interval", "Passed", "Failed", "Undecided", "Cases"), rows, range(1, 7))
        ],
    )


def failures_page(groups: Sequence[FailureGroup]) -> Page:
    rows = [
        (f"{one.runs:,}", f"{one.passed:,}", f"{one.kind}: {one.subject}", opening(one.pattern, 200), one.where)
        for one in groups
    ]
    columns = ("Runs", "Passed with it", "What", "They share", "show --where")
    return Page("", [] if rows else ["No failure has a recorded cause."], [Table("", columns, rows, (0, 1))])
