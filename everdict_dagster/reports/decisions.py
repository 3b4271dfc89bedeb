"""The page of an evaluation's decision."""

import shlex
from dataclasses import replace

from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.comparisons import change_lines
from everdict_dagster.reports.page import Page, counted, opening
from everdict_dagster.reports.scorecards import headline, scorecard_page

_MOST_CASES = 5
_REASON_CHARS = 600


def decision_page(card: Scorecard, explanation: Explanation) -> Page:
    """The decision, the cases that made it, and then the rest of the scorecard."""
    cases = explanation.cases[:_MOST_CASES]
    page = scorecard_page(card.replace(worst_cases=[]) if cases else card)
    leading = ("Gate: ", "No result.", headline(card.verdict))
    lead = sorted((line for line in page.lines if line.startswith(leading)), key=lambda line: line == leading[2])
    lines = [*lead, *(change_lines(card.against) if card.against else ())]
    if explanation.baseline and explanation.changes:
        lines.append(f"Changed from {explanation.baseline.evaluation}: {'; '.join(explanation.changes)}.")
    for case in cases:
        runs = case.runs or case.baseline_runs
        lines += ["", f"{case.case_id} {case.why}" + (f": {opening(runs[0].run.case.task, 100)}" if runs else "")]
        reasons = case.runs[0].reasons if case.runs else []
        told = [reason for reason in reasons if not reason.endswith(": failed")] or reasons
        lines += [f"    {opening(reason, _REASON_CHARS)}" for reason in told]
    if more := len(explanation.cases) + explanation.more_cases - len(cases):
        lines += ["", f"And {counted(more, 'more case')}."]
    if first := next(iter([case.case_id for case in cases] or [case.case_id for case in card.worst_cases]), None):
        lines += ["", f"See why: {shlex.join(['everdict', 'show', card.suite, card.evaluation, first])}", ""]
    return replace(page, lines=[*lines, *(line for line in page.lines if line not in lead)])
