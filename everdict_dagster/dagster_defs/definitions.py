"""A project as `Definitions`."""

import warnings

import dagster as dg

from everdict_dagster.dagster_defs.layout import Layout, Names
from everdict_dagster.dagster_defs.resources import StoreResource
from everdict_dagster.dagster_defs.runs import dataset_asset, runs_assets
from everdict_dagster.dagster_defs.scorecard import scorecard_asset
from everdict_dagster.dagster_defs.scores import scores_asset
from everdict_dagster.dagster_defs.sensors import evaluations_sensor
from everdict_dagster.project import Project


def build_definitions(
    project: Project, *, executor: dg.ExecutorDefinition | None = dg.in_process_executor
) -> dg.Definitions:
    """Every suite's assets, judge resources, jobs and sensor, and the resource `everdict_store`.

    Steps run in one process by default, since starting one costs seconds. To merge these with definitions that
    set an executor, pass that executor or None.
    """
    # Both are as we intend: the `evaluate` job takes one evaluation a run, and graph assets have data versions.
    warnings.filterwarnings("ignore", message=r"Asset job \w+_evaluate\w* materializes assets with varying")
    warnings.filterwarnings("ignore", category=dg.BetaWarning, module=r"everdict_dagster\.")
    names = Names()
    store = StoreResource(root=project.store_root, workspace=project.workspace)
    return dg.Definitions.merge(
        dg.Definitions(resources={"everdict_store": store}, executor=executor),
        *(_suite_definitions(Layout(project, suite.id, names)) for suite in project.config.suites),
    )


def _suite_definitions(layout: Layout) -> dg.Definitions:
    running = [*([dataset_asset(layout)] if layout.suite.dataset else []), runs_assets(layout)]
    judging = [*(scores_asset(layout, judge) for judge in layout.judges), scorecard_asset(layout)]
    evaluate = dg.define_asset_job(
        layout.name("evaluate"), [*running, *judging], description="Run a harness, judge it, and make its scorecard."
    )
    rejudge = dg.define_asset_job(
        layout.name("rejudge"), judging, description="Score stored runs with the current judges. No agent runs."
    )
    return dg.Definitions(
        assets=[*running, *judging],
        jobs=[evaluate, rejudge],
        sensors=[evaluations_sensor(layout)],
        resources=layout.resources,
    )
