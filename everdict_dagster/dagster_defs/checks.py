"""The checks on a suite as it stands, over all its evaluations."""

from collections.abc import Iterator

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout
from everdict_dagster.dagster_defs.reporting import severity_of
from everdict_dagster.reports.markdown import escape

CURRENT_CHECK, LATEST_CHECK = "scored_by_current_judges", "latest_gate"
_DESCRIPTIONS = {
    CURRENT_CHECK: "Whether every evaluation has scores of the current judges.",
    LATEST_CHECK: "Whether the newest evaluation of each harness passed the gate.",
}


def suite_checks(layout: Layout) -> dg.AssetChecksDefinition:
    names = [CURRENT_CHECK, LATEST_CHECK] if layout.is_gated else [CURRENT_CHECK]
    specs = [dg.AssetCheckSpec(name, asset=layout.scorecard, description=_DESCRIPTIONS[name]) for name in names]

    @dg.multi_asset_check(name=layout.name(CURRENT_CHECK), specs=specs)
    def check() -> Iterator[dg.AssetCheckResult]:
        for found in evaluations_now(layout):
            yield dg.AssetCheckResult(
                check_name=found.check_name,
                passed=found.passed,
                severity=found.severity,
                description=found.description,
                metadata=found.metadata,
            )

    return check


def evaluations_now(layout: Layout) -> list[dg.AssetCheckEvaluation]:
    return [_latest(layout), _current(layout)] if layout.is_gated else [_current(layout)]


def _current(layout: Layout) -> dg.AssetCheckEvaluation:
    """Dagster itself shows nothing on the graph when a judge's version is raised."""
    stale = layout.steps.stale_evaluations(layout.judges)
    lacking = "1 evaluation lacks" if len(stale) == 1 else f"{len(stale):,} evaluations lack"
    advice = f"{lacking} scores of the current judges. Backfill the job `{layout.name('rejudge')}`."
    return dg.AssetCheckEvaluation(
        layout.scorecard,
        CURRENT_CHECK,
        passed=not stale,
        severity=dg.AssetCheckSeverity.WARN,
        description=advice if stale else "Every evaluation is scored by the current judges.",
        metadata={"pending_evaluations": len(stale), "evaluations": ", ".join(stale[:200])},
    )


def _latest(layout: Layout) -> dg.AssetCheckEvaluation:
    """The check `gate` stays red for as long as any night in its history is, which would hide the next one."""
    latest = [(card, card.gate) for card in layout.steps.latest_scorecards() if card.gate]
    if not latest:
        told = "No evaluation has been gated yet."
        return dg.AssetCheckEvaluation(layout.scorecard, LATEST_CHECK, passed=True, description=told)
    card, worst = max(latest, key=lambda one: (one[1].is_red, one[1].decision != "inconclusive"))
    return dg.AssetCheckEvaluation(
        layout.scorecard,
        LATEST_CHECK,
        passed=not worst.is_red,
        severity=severity_of(worst),
        description=f"{escape(worst.candidate)}: {metadata.gate_summary(worst)}",
        metadata={"evaluation": worst.candidate, **metadata.of_comparison(worst, layout.steps.explain(card))},
    )
