"""The `scorecard` asset and its checks."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout, as_failure
from everdict_dagster.dagster_defs.progress import logged_progress
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.explanations import Explanation

GATE_CHECK, CURRENT_CHECK = "gate", "scored_by_current_judges"


def scorecard_asset(layout: Layout) -> dg.AssetsDefinition:
    spec = dg.AssetSpec(
        layout.scorecard,
        deps=[layout.key("scores", judge.id) for judge in layout.judges] or [layout.traces],
        partitions_def=layout.partitions,
        group_name=layout.group,
        kinds={"duckdb"},
        description=layout.suite.description or "Verdicts and metrics, each with its denominator and interval.",
    )
    gate = dg.AssetCheckSpec(
        GATE_CHECK,
        asset=layout.scorecard,
        partitions_def=layout.partitions,
        description="No regression from the baseline.",
    )

    @dg.multi_asset(
        name=layout.name("scorecard"),
        specs=[spec],
        check_specs=[gate] if layout.is_gated else [],
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys=set(layout.resources),
    )
    def scorecard(context: dg.AssetExecutionContext) -> Iterator[Any]:
        choice = layout.choice(context)
        versions = choice.versions
        with as_failure(), logged_progress(context):
            for name in [] if choice.backfill else layout.evaluations(context):
                layout.steps.add_trials(name, versions)
            made = {name: layout.steps.scorecard(name, versions) for name in layout.evaluations(context)}
        # Under other judges than the suite's, the figures that Dagster plots and checks stay the evaluation's own.
        cards = {name: own for name in made if (own := layout.steps.own_scorecard(name))}
        explained = {name: layout.steps.explain(card) for name, card in cards.items()}
        for name in context.partition_keys:
            own = cards.get(name)
            shown = metadata.of_scorecard(own, layout.steps.trend(own), explained[name]) if own else {}
            if name in cards:
                shown |= metadata.of_variants(layout.steps.variants_beside(cards[name]))
            if name in made and (name not in cards or made[name].judges != cards[name].judges):
                shown |= metadata.of_other_judges(made[name])
            context.add_asset_metadata(shown or metadata.NOT_RUN, layout.scorecard, name)
        yield dg.MaterializeResult()

        decisions = [
            gate_evaluation(layout, card.gate, explained[name])
            for name, card in cards.items()
            if card.gate and layout.is_gated
        ]
        if len(context.partition_keys) > 1:  # a check's result has no partition in a run over several
            yield from decisions
        if decisions:
            newest = decisions[-1]
            yield dg.AssetCheckResult(
                check_name=GATE_CHECK,
                passed=newest.passed,
                severity=newest.severity,
                description=newest.description,
                metadata=newest.metadata,
            )
        elif layout.is_gated:
            told = "Not decided: the suite's own judges have not scored it."
            yield dg.AssetCheckResult(
                check_name=GATE_CHECK, passed=False, severity=dg.AssetCheckSeverity.WARN, description=told
            )

    return scorecard


def gate_evaluation(layout: Layout, comparison: Comparison, explanation: Explanation) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(
        layout.scorecard,
        GATE_CHECK,
        passed=not comparison.is_red,
        severity=dg.AssetCheckSeverity.WARN if comparison.decision == "inconclusive" else dg.AssetCheckSeverity.ERROR,
        description=metadata.gate_summary(comparison),
        metadata=metadata.of_comparison(comparison, explanation),
        partition=comparison.candidate,
    )


def current_evaluation(layout: Layout, stale: list[str]) -> dg.AssetCheckEvaluation:
    """Dagster itself shows nothing on the graph when a judge's version is raised."""
    advice = (
        f"{len(stale):,} evaluations lack scores of the current judges. Backfill the job `{layout.name('rejudge')}`."
    )
    return dg.AssetCheckEvaluation(
        layout.scorecard,
        CURRENT_CHECK,
        passed=not stale,
        severity=dg.AssetCheckSeverity.WARN,
        description=advice if stale else "Every evaluation is scored by the current judges.",
        metadata={"pending_evaluations": len(stale), "evaluations": ", ".join(stale[:200])},
    )


def current_check(layout: Layout) -> dg.AssetChecksDefinition:
    spec = dg.AssetCheckSpec(CURRENT_CHECK, asset=layout.scorecard, description="No backfill of scores is pending.")

    @dg.multi_asset_check(name=layout.name(CURRENT_CHECK), specs=[spec])
    def check() -> Iterator[dg.AssetCheckResult]:
        found = current_evaluation(layout, layout.steps.stale_evaluations(layout.judges))
        yield dg.AssetCheckResult(
            passed=found.passed, severity=found.severity, description=found.description, metadata=found.metadata
        )

    return check
