"""What a materialization shows in the UI. Numbers are plotted across evaluations."""

import dagster as dg

from everdict_dagster.project import RunsSummary
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.records.results.scorecards import Scorecard, Spend
from everdict_dagster.reports.explanations import gate_markdown, links_of, scorecard_markdown, what_changed
from everdict_dagster.reports.markdown import escape, page_markdown
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.scorecards import metrics_table, problems_table, scorecard_page
from everdict_dagster.reports.variants import variants_page

type Metadata = dict[str, dg.MetadataValue | str | float | int]


def _known(**figures: str | float | None) -> Metadata:
    return {name: figure for name, figure in figures.items() if figure is not None}


def _spend(spend: Spend) -> Metadata:
    if not spend.calls:
        return {}
    return _known(
        model_calls=spend.calls, input_tokens=spend.input_tokens, output_tokens=spend.output_tokens, usd=spend.usd
    )


def _began(evaluation: Evaluation) -> str:
    return f"{evaluation.created_at:%Y-%m-%d %H:%M} UTC"


def _origin(explanation: Explanation | None) -> Metadata:
    if explanation is None:
        return {}
    evaluation = explanation.evaluation
    return {"site": dg.MetadataValue.url(links_of(explanation).runs())} | _known(
        began=_began(evaluation),
        commit=evaluation.harness.commit if evaluation.harness else None,
        changed_from_baseline=what_changed(explanation),
    )


def of_runs(runs: RunsSummary) -> Metadata:
    evaluation = runs.evaluation
    return {"dagster/partition_row_count": sum(runs.statuses.values())} | _known(
        harness=str(evaluation.harness or "imported"),
        began=_began(evaluation),
        git_revision=evaluation.harness.git_revision if evaluation.harness else None,
        dataset=str(evaluation.dataset or "imported"),
        cases=evaluation.cases,
        trials=evaluation.trials,
        **{status: runs.statuses.get(status, 0) for status in ("completed", "failed", "infra_failed")},
    )


def of_traces(runs: RunsSummary) -> Metadata:
    where = f"suite = '{runs.evaluation.suite}' AND evaluation = '{runs.evaluation.name}'"
    query = dg.MetadataValue.md(f"```sql\nSELECT * FROM events WHERE {where}\n```")
    return {"tool_calls": runs.tool_calls, **_spend(runs.spend), "query": query}


def of_scores(card: Scorecard) -> Metadata:
    """`card` is of one judge."""
    [judge] = card.judges
    overall = next((metric for metric in card.metrics if metric.metric == judge.metric), None)
    return {
        **(_known(mean=overall.mean, measured=overall.count, unmeasured=overall.unmeasured) if overall else {}),
        "scores": dg.MetadataValue.md(page_markdown(Page("", tables=[metrics_table(card), problems_table(card)]))),
        "judge": str(judge),
        "digest": judge.digest,
        **_spend(card.usage.judges),
    }


def gate_summary(comparison: Comparison) -> str:
    return escape(f"{comparison.decision}: {' '.join(comparison.reasons)}")


def of_comparison(comparison: Comparison, explanation: Explanation | None = None) -> Metadata:
    return {
        **_known(decision=comparison.decision, baseline=comparison.baseline, delta=comparison.verdict.delta),
        **_known(win_rate=comparison.preference.win_rate if comparison.preference else None),
        "broke": len(comparison.broke),
        "fixed": len(comparison.fixed),
        "comparison": dg.MetadataValue.md(gate_markdown(comparison, explanation)),
        **_origin(explanation),
    }


def of_scorecard(card: Scorecard, trend: list[Scorecard], explanation: Explanation | None = None) -> Metadata:
    verdict = card.verdict
    low, high = verdict.ci or (None, None)
    return {
        **_known(pass_rate=verdict.pass_rate, pass_rate_low=low, pass_rate_high=high),
        "scorecard": dg.MetadataValue.md(scorecard_markdown(card, trend, explanation)),
        **_known(decision=card.gate.decision if card.gate else None),
        **_origin(explanation),
        "passed": verdict.passed,
        "failed": verdict.failed,
        "undecided": verdict.undecided,
        "pending": card.pending,
        "judges": ", ".join(map(str, card.judges)),
        "json": dg.MetadataValue.json(card.to_json()),
    }


def of_variants(cards: list[Scorecard]) -> Metadata:
    return {"variants": dg.MetadataValue.md(page_markdown(variants_page(cards)))} if cards else {}


def of_other_judges(card: Scorecard) -> Metadata:
    note = "By other judges than the suite's, chosen for this Dagster run. It moves no decision, trend or alert."
    return {
        "other_judges": ", ".join(map(str, card.judges)),
        "by_other_judges": dg.MetadataValue.md(f"{note}\n\n{page_markdown(scorecard_page(card))}"),
    }
