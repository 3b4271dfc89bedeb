"""Telling Dagster what the store holds, partition by partition."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from everdict_dagster.dagster_defs import metadata
from everdict_dagster.dagster_defs.layout import Layout
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.records.results.scorecards import Scorecard

GATE_CHECK = "gate"
_RECENT_MATERIALIZATIONS = 5


def materializations(
    context: dg.OpExecutionContext, key: dg.AssetKey, output: str, shown: Mapping[str, metadata.Metadata]
) -> Iterator[dg.Output[None] | dg.AssetMaterialization]:
    """Of just the partitions in `shown`. An op's output would stand for all that its Dagster run was asked for."""
    if output in context.selected_output_names and shown.keys() == set(context.partition_keys):
        for name, described in shown.items():
            dg.AssetExecutionContext(context).add_asset_metadata(described, key, name)
        yield dg.Output(None, output)
    else:
        yield from (dg.AssetMaterialization(key, metadata=one, partition=name) for name, one in shown.items())


def gate_evaluation(
    instance: dg.DagsterInstance, layout: Layout, card: Scorecard, explanation: Explanation
) -> dg.AssetCheckEvaluation:
    """Dagster counts a partition's check only if it names that partition's newest materialization."""
    comparison = card.gate
    assert comparison is not None
    newest = newest_materialization(instance, layout, comparison.candidate)
    target = newest and Target(storage_id=newest.storage_id, run_id=newest.run_id, timestamp=newest.timestamp)
    return dg.AssetCheckEvaluation(
        layout.scorecard,
        GATE_CHECK,
        passed=not comparison.is_red,
        severity=severity_of(comparison),
        description=metadata.gate_summary(comparison),
        metadata=metadata.of_comparison(comparison, explanation),
        partition=comparison.candidate,
        target_materialization_data=target,
    )


def gates_job(layout: Layout) -> dg.JobDefinition:
    """Outside a run, Dagster takes only one result for a partition's check, ever."""

    @dg.op(name=layout.name("report_gate"), config_schema={"evaluations": [str]}, out=dg.Out(is_required=False))
    def report(context: dg.OpExecutionContext) -> Iterator[Any]:
        for card in layout.steps.own_scorecards(context.op_config["evaluations"]):
            if card.gate:
                yield gate_evaluation(context.instance, layout, card, layout.steps.explain(card))

    @dg.job(name=layout.name("report_gates"), executor_def=dg.in_process_executor)
    def job() -> None:
        """Launched by the sensor, to show the gates that were decided elsewhere. It only reads the store."""
        report()

    return job


def gates_request(layout: Layout, names: list[str]) -> dg.RunRequest:
    return dg.RunRequest(run_config={"ops": {layout.name("report_gate"): {"config": {"evaluations": names}}}})


def gates_asked_of(layout: Layout, run: dg.DagsterRun) -> list[str]:
    if run.job_name != layout.name("report_gates"):
        return []
    config: Any = run.run_config
    return list(config["ops"][layout.name("report_gate")]["config"]["evaluations"])


def severity_of(comparison: Comparison) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.WARN if comparison.decision == "inconclusive" else dg.AssetCheckSeverity.ERROR


def newest_materialization(instance: dg.DagsterInstance, layout: Layout, name: str) -> dg.EventLogRecord | None:
    return _last_record(instance, layout.scorecard, name)


def _last_record(instance: dg.DagsterInstance, key: dg.AssetKey, name: str | None = None) -> dg.EventLogRecord | None:
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[name] if name else None)
    return next(iter(instance.fetch_materializations(wanted, limit=1).records), None)


def repeated(
    instance: dg.DagsterInstance, layout: Layout, newest: Sequence[str], coming: Sequence[dg.AssetMaterialization]
) -> Iterator[dg.AssetMaterialization]:
    """The materializations of `newest[0]` once more, for each asset whose latest would be none of `newest`."""
    scores = [layout.key("scores", judge.id) for judge in layout.judges]
    for key in (layout.runs, layout.traces, *scores, layout.scorecard):
        latest = next((one.partition for one in reversed(coming) if one.asset_key == key), None)
        if latest is None and (record := _last_record(instance, key)):
            latest = record.partition_key
        if latest not in newest and (own := _last_record(instance, key, newest[0])) and own.asset_materialization:
            yield own.asset_materialization


def latest_gated(instance: dg.DagsterInstance, layout: Layout) -> str | None:
    """The evaluation that the gate's latest execution is of. None if that was skipped."""
    record = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(layout.scorecard, GATE_CHECK))
    return record.partition if record and record.status.value != "PLANNED" else None


def from_the_store(layout: Layout, card: Scorecard) -> Iterator[dg.AssetMaterialization]:
    def event(key: dg.AssetKey, shown: metadata.Metadata) -> dg.AssetMaterialization:
        return dg.AssetMaterialization(key, "Reported from the store.", shown, partition=card.evaluation)

    yield event(layout.runs, {"dagster/partition_row_count": card.runs, "cases": card.cases})
    yield event(layout.traces, {})
    for judge in card.judges:
        if not judge.is_intrinsic and judge.id in layout.suite.judge_ids:
            yield event(layout.key("scores", judge.id), {"judge": str(judge), "digest": judge.digest})
    yield event(layout.scorecard, of_scorecard(layout, card, layout.steps.explain(card)))


def of_scorecard(layout: Layout, card: Scorecard, explanation: Explanation) -> metadata.Metadata:
    shown = metadata.of_scorecard(card, layout.steps.trend(card), explanation)
    if sampled := layout.steps.sampled(card.evaluation):
        taken, arrived = sampled
        shown["sample"] = f"{taken:,} of the {arrived:,} runs that arrived ({100 * taken / arrived:.3g}%)"
    return shown | metadata.of_variants(layout.steps.variants_beside(card))


def require_the_same_store(instance: dg.DagsterInstance, layout: Layout) -> None:
    """With a new store for each Dagster run, every evaluation would be a first one, and none could fail."""
    # Dagster is asked first: what it knows by then was stored before.
    records = instance.fetch_materializations(layout.scorecard, limit=_RECENT_MATERIALIZATIONS).records
    made = (record.asset_materialization for record in records)
    known = {one.partition for one in made if one and one.partition and "passed" in one.metadata}
    if lost := known.difference(layout.steps.evaluation_names(), layout.steps.pruned_names()):
        raise dg.Failure(
            f"Dagster knows the scorecard of {min(lost)!r}, and the store at {layout.store_root} does not. If each "
            "Dagster run has a disk of its own, set `store:` in the project file to a bucket or a shared folder. If "
            f"you removed the store on purpose, wipe the asset {layout.scorecard.to_user_string()}.",
            allow_retries=False,
        )
