"""A project as `Definitions`."""

import warnings
from collections.abc import Callable, Mapping, Sequence

import dagster as dg

from everdict_dagster.dagster_defs import alerts, batches, people, reporting, sensors, watching
from everdict_dagster.dagster_defs.checks import suite_checks
from everdict_dagster.dagster_defs.layout import AssetJob, Layout, Names
from everdict_dagster.dagster_defs.resources import StoreResource
from everdict_dagster.dagster_defs.runs import dataset_asset, runs_assets
from everdict_dagster.dagster_defs.schedules import evaluation_schedule
from everdict_dagster.dagster_defs.scorecard import judging_assets
from everdict_dagster.project import Project
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.names import split_reference

type Upstream = str | dg.AssetKey | dg.AssetsDefinition


def build_definitions(
    project: Project,
    *,
    dataset_deps: Mapping[str, Sequence[Upstream]] | None = None,
    on_regression: alerts.Alert | None = None,
    executor: dg.ExecutorDefinition = dg.in_process_executor,
    retry_policy: dg.RetryPolicy | None = None,
    standalone: bool = False,
    key_prefix: str | Sequence[str] = (),
    translate: Callable[[dg.AssetSpec], dg.AssetSpec] | None = None,
) -> dg.Definitions:
    """Every suite's assets, checks, judge resources, jobs, sensors and schedule, and the resource `everdict_store`.

    Args:
        dataset_deps: By dataset id, your assets that write its file.
        on_regression: Called from a sensor with each scorecard whose gate does not pass.
        executor: For these jobs. One process by default, since starting one for each step costs seconds.
        retry_policy: For these jobs' steps. A retry does only what is missing. Wrong input is not retried.
        standalone: These are the code location's only definitions, so `executor` is its default too.
        key_prefix: Put before every asset's key.
        translate: Called with each asset's spec, to give it your group, owners, tags, metadata or automation.
    """
    # These are as we intend: `evaluate` takes one evaluation a run; data versions and checks are by partition.
    warnings.filterwarnings("ignore", message=r"Asset job \w+_evaluate\w* materializes assets with varying")
    for category in (dg.BetaWarning, dg.PreviewWarning):
        warnings.filterwarnings("ignore", category=category, module=r"everdict_dagster\.")
    names, deps = Names(), dataset_deps or {}
    for dataset in deps.keys() - (known := {spec.id for spec in project.config.datasets}):
        raise NotFoundError("dataset", dataset, known)
    store = StoreResource(root=project.store_root, workspace=project.workspace)
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix
    layouts = [Layout(project, suite.id, names, prefix) for suite in project.config.suites]
    sets = {spec.id: people.judged_set_asset(project, spec, names, prefix) for spec in project.config.judged_sets}
    parts = [
        dg.Definitions(
            list(sets.values()), resources={"everdict_store": store}, executor=executor if standalone else None
        )
    ]
    for layout in layouts:
        dataset = split_reference(layout.suite.dataset or "")[0]
        upstream = [sets[dataset]] if dataset in sets else deps.get(dataset, ())
        parts.append(_of_suite(layout, upstream, on_regression, executor, retry_policy))
        if layout.suite.calibration:
            parts.append(dg.Definitions([people.calibration_asset(project, layout, layout.suite.calibration)]))
    merged = dg.Definitions.merge(*parts)
    return merged.map_asset_specs(func=translate) if translate else merged


def _of_suite(
    layout: Layout,
    deps: Sequence[Upstream],
    alert: alerts.Alert | None,
    executor: dg.ExecutorDefinition,
    retry_policy: dg.RetryPolicy | None,
) -> dg.Definitions:
    suite = layout.suite
    keys = [dg.AssetKey.from_user_string(dep) if isinstance(dep, str) else dep for dep in deps]
    running = [*([dataset_asset(layout, keys)] if suite.dataset else []), runs_assets(layout)]
    judging = [judging_assets(layout)]

    def job(name: str, assets: list[dg.AssetsDefinition], description: str) -> AssetJob:
        selection = dg.AssetSelection.assets(*assets)
        return dg.define_asset_job(
            layout.name(name), selection, description=description, executor_def=executor, op_retry_policy=retry_policy
        )

    evaluate = job("evaluate", [*running, *judging], "Run a harness, judge it, and make its scorecard.")
    rejudge = job("rejudge", judging, "Score stored runs with the current judges. No agent runs.")
    gates = reporting.gates_job(layout) if layout.is_gated else None
    return dg.Definitions(
        assets=[*running, *judging],
        asset_checks=[suite_checks(layout)],
        jobs=[evaluate, rejudge, gates] if gates else [evaluate, rejudge],
        schedules=[evaluation_schedule(layout, suite.schedule, evaluate)] if suite.schedule else [],
        sensors=[
            sensors.evaluations_sensor(layout, gates),
            *([sensors.rejudge_sensor(layout, rejudge)] if suite.auto_rejudge else []),
            *([batches.batch_sensor(layout, rejudge)] if any(one.kind == "model" for one in layout.judges) else []),
            *([watching.import_sensor(layout, evaluate)] if suite.watch else []),
            *([alerts.alert_sensor(layout, alert)] if alert else []),
        ],
        resources=layout.resources,
    )
