"""The scores, the scorecard and its gate: one graph, so that a scorecard is never made without its scores."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from everdict_dagster.dagster_defs import metadata, reporting, scores
from everdict_dagster.dagster_defs.layout import Layout, as_failure
from everdict_dagster.dagster_defs.progress import logged_progress

_SCORECARD = "scorecard"


def judging_assets(layout: Layout) -> dg.AssetsDefinition:
    gate = dg.AssetCheckSpec(
        reporting.GATE_CHECK,
        asset=layout.scorecard,
        partitions_def=layout.partitions,
        description="Whether each evaluation passed the gate against its baseline.",
    )
    gate_output = gate.get_python_identifier() if layout.is_gated else None
    outputs = {layout.name("scores", judge.id): judge for judge in layout.judges}
    keys = {output: layout.key("scores", judge.id) for output, judge in outputs.items()}
    tags = {output: {f"dagster/kind/{layout.steps.runs_in(judge)}": ""} for output, judge in outputs.items()}
    told = {output: f"The scores of the {judge.kind} judge {judge}." for output, judge in outputs.items()}
    told[_SCORECARD] = layout.suite.description or "Verdicts and metrics, each with its denominator and interval."
    upstream = {output: {layout.traces} for output in keys} | {_SCORECARD: set(keys.values()) or {layout.traces}}
    return dg.AssetsDefinition.from_graph(
        _graph(layout, gate_output),
        keys_by_input_name={"traces": layout.traces},
        keys_by_output_name=keys | {_SCORECARD: layout.scorecard},
        internal_asset_deps=upstream,
        check_specs=[gate] if gate_output else [],
        can_subset=True,
        partitions_def=layout.partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
        group_name=layout.group,
        descriptions_by_output_name=told,
        code_versions_by_output_name={name: f"{judge.version}+{judge.digest[:12]}" for name, judge in outputs.items()},
        tags_by_output_name=tags | {_SCORECARD: {"dagster/kind/duckdb": ""}},
    )


def _graph(layout: Layout, gate_output: str | None) -> dg.GraphDefinition:
    """The store carries the data, so every edge is Nothing."""
    last = _scorecard_op(layout, gate_output)
    nodes, takers, ends = [last], [] if layout.judges else [last], []
    waits: dict[str, dict[str, Any]] = {}
    outputs = [dg.OutputMapping(name, last.name, name) for name in last.outs]
    for judge in layout.judges:
        shards, record = scores.shard_ops(layout, judge), scores.record_op(layout, judge)
        nodes += [*shards, record]
        takers += shards
        waits[record.name] = {
            "shards": dg.MultiDependencyDefinition([dg.DependencyDefinition(op.name) for op in shards])
        }
        ends.append(dg.DependencyDefinition(record.name, scores.DONE))
        outputs.append(dg.OutputMapping(layout.name("scores", judge.id), record.name, scores.SCORES))
    if ends:
        waits[last.name] = {"traces": dg.MultiDependencyDefinition(ends)}
    return dg.GraphDefinition(
        name=layout.name("judging"),
        node_defs=nodes,
        dependencies=waits,
        input_mappings=[
            dg.InputMapping(graph_input_name="traces", mapped_node_name=op.name, mapped_node_input_name="traces")
            for op in takers
        ],
        output_mappings=outputs,
    )


def _scorecard_op(layout: Layout, gate_output: str | None) -> dg.OpDefinition:
    @dg.op(
        name=layout.name("scorecard"),
        ins={"traces": dg.In(dg.Nothing)},
        out={name: dg.Out(dg.Nothing, is_required=False) for name in (_SCORECARD, gate_output) if name},
        required_resource_keys=set(layout.resources),
    )
    def scorecard(context: dg.OpExecutionContext) -> Iterator[Any]:
        choice, steps = layout.choice(context), layout.steps
        reporting.require_the_same_store(context.instance, layout)
        shown: dict[str, metadata.Metadata] = {}
        gated, refusals = [], []
        with as_failure(), logged_progress(context):
            names = layout.evaluations(context)
            awaiting = steps.awaiting_batches(names, choice.versions)
            for name in names:
                made = None
                if name in awaiting:
                    context.log.info(f"{name} awaits a batch, so its scorecard is left to a later run.")
                    continue
                with steps.leaving_batches([name]):
                    if not choice.backfill:
                        steps.add_trials(name, choice.versions)
                    if refusal := steps.why_keep_scorecard(name, choice.versions):
                        refusals.append(refusal)
                    else:
                        made = steps.scorecard(name, choice.versions)
                if made is None:
                    continue
                own = steps.own_scorecard(name)
                # Under other judges than the suite's, what Dagster plots and checks stays the evaluation's own.
                shown[name] = {}
                if own:
                    explanation = steps.explain(own)
                    shown[name] = reporting.of_scorecard(layout, own, explanation)
                    if own.gate and gate_output:
                        gated.append((own, explanation))
                if own is None or made.judges != own.judges:
                    shown[name] |= metadata.of_other_judges(made)
        yield from reporting.materializations(context, layout.scorecard, _SCORECARD, shown)
        for card, explanation in gated:
            yield reporting.gate_evaluation(context.instance, layout, card, explanation)
        if refusals:
            more = f" Likewise {len(refusals) - 1:,} more." if refusals[1:] else ""
            raise dg.Failure(refusals[0] + more, allow_retries=False)

    return scorecard
