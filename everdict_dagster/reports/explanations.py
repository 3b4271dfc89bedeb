"""A scorecard and its gate as Markdown for someone who has just opened them: the decision, and then the evidence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from everdict_dagster.records.data.traces import of_kind
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.explanations import DecidingCase, Explanation
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.charts import markdown_image, timeline_chart
from everdict_dagster.reports.comparisons import comparison_page
from everdict_dagster.reports.links import Links
from everdict_dagster.reports.markdown import escape, page_markdown, table_markdown
from everdict_dagster.reports.page import NOTHING, Page, Table, brief, clipped, counted
from everdict_dagster.reports.scorecards import headline, scorecard_page

_ANSWER_CHARS = 2000
_REASON_CHARS = 20_000
"""No judge's reason is this long, but a crash's output may be, and Dagster stores the text with each event."""


def scorecard_markdown(card: Scorecard, trend: Sequence[Scorecard], explanation: Explanation | None) -> str:
    page, rate = scorecard_page(card), headline(card.verdict)
    lead = [_decision(card.gate)] if card.gate else []
    lead += [escape(line) for line in page.lines if line == rate or line.startswith("No result.")]
    chart = timeline_chart(trend, explanation)
    facts = [
        *_origin(explanation),
        f"Judges: {', '.join(map(str, card.judges)) or 'none'}.",
        *(line for line in page.lines if line != rate and not line.startswith(("Gate: ", "No result."))),
    ]
    return _joined(
        *lead,
        _changes(explanation),
        _link(explanation),
        markdown_image(chart, "Pass rate over time") if chart else "",
        *_cases(explanation),
        *_details(replace(page, lines=facts)),
    )


def gate_markdown(comparison: Comparison, explanation: Explanation | None) -> str:
    page = comparison_page(comparison)
    facts = [*_origin(explanation), *(line for line in page.lines if not line.startswith("Gate: "))]
    return _joined(
        _decision(comparison),
        _changes(explanation),
        _link(explanation),
        *_cases(explanation),
        *_details(replace(page, lines=facts)),
    )


def what_changed(explanation: Explanation) -> str | None:
    if explanation.baseline is None:
        return None
    return "; ".join(explanation.changes) or "nothing that is recorded"


def links_of(explanation: Explanation) -> Links:
    return Links(explanation.evaluation.suite, explanation.evaluation.name, site=explanation.site)


def _link(explanation: Explanation | None) -> str:
    return f"[Open its runs]({links_of(explanation).runs()}) in `everdict view`." if explanation else ""


def _joined(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


def _decision(gate: Comparison) -> str:
    first, *others = gate.reasons or [""]
    also = "\n".join(f"- {escape(reason)}" for reason in others) if gate.is_red else ""
    return _joined(f"### Gate: {escape(gate.decision)}. {escape(first)}", also or escape(" ".join(others)))


def _details(page: Page) -> Iterator[str]:
    yield f"#### {escape(page.title)}"
    yield "\n".join(f"- {escape(line)}" for line in page.lines)
    yield page_markdown(Page("", tables=page.tables))


def _origin(explanation: Explanation | None) -> Iterator[str]:
    if explanation is None:
        return
    evaluation = explanation.evaluation
    commit = evaluation.harness and evaluation.harness.commit
    yield f"Began {evaluation.created_at:%Y-%m-%d %H:%M} UTC{f', at commit {commit}' if commit else ''}."


def _changes(explanation: Explanation | None) -> str:
    if not (explanation and explanation.baseline):
        return ""
    return escape(f"Changed from the baseline, {explanation.baseline.evaluation}: {what_changed(explanation)}.")


def _cases(explanation: Explanation | None) -> Iterator[str]:
    if not (explanation and explanation.cases):
        return
    for case in explanation.cases:
        yield f"#### Case [{escape(case.case_id)}]({links_of(explanation).run(case.case_id)}) {escape(case.why)}"
        if runs := case.runs or case.baseline_runs:
            yield f"Task: {escape(brief(runs[0].run.case.task, 600))}"
        yield table_markdown(_side_by_side(case))
    if explanation.more_cases:
        yield f"And {counted(explanation.more_cases, 'more case')}."


def _side_by_side(case: DecidingCase) -> Table:
    """Of several trials, the baseline's best and this evaluation's worst."""
    sides = {"Baseline": case.baseline_runs} if case.baseline_runs else {}
    sides["This evaluation"] = case.runs
    describers: dict[str, Callable[[list[RunDetail]], str]] = {
        "Verdict": _verdict,
        "Answer": lambda runs: _answer(runs[0]),
        "Reasons": lambda runs: clipped(" · ".join(_reasons(runs[0])), _REASON_CHARS),
        "Tools": lambda runs: brief(", ".join(str(call["name"]) for call in of_kind(runs[0].run.trace, "tool_call"))),
    }
    rows = []
    for title, describe in describers.items():
        cells = [describe(runs) if runs else "" for runs in sides.values()]
        if any(cells):
            rows.append([title, *(cell or NOTHING for cell in cells)])
    return Table("", ["", *sides], rows)


def _verdict(runs: list[RunDetail]) -> str:
    if len(runs) == 1:
        return runs[0].outcome
    return f"{runs[0].outcome} ({sum(run.passed is True for run in runs):,} of {len(runs):,} trials passed)"


def _answer(detail: RunDetail) -> str:
    answer = detail.run.output if detail.run.answer is None else detail.run.answer
    return "" if answer is None else clipped(answer, _ANSWER_CHARS)


def _reasons(detail: RunDetail) -> list[str]:
    return detail.reasons or [f"{score.metric}: {score.detail}" for score in detail.scores if score.detail]
