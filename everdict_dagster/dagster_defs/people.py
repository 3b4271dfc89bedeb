"""Assets made from people's judgments: judged sets, and a suite's calibration."""

from collections.abc import Iterator, Sequence

import dagster as dg

from everdict_dagster.dagster_defs.layout import Layout, Names, as_failure, asset_key
from everdict_dagster.project import Project
from everdict_dagster.records.results.calibration import Calibration
from everdict_dagster.records.specs.project import CalibrationSpec, JudgedSetSpec
from everdict_dagster.reports.calibration import calibration_chart, calibration_page
from everdict_dagster.reports.charts import markdown_image
from everdict_dagster.reports.markdown import page_markdown


def judged_set_asset(
    project: Project, spec: JudgedSetSpec, names: Names, key_prefix: Sequence[str]
) -> dg.AssetsDefinition:
    source = spec.labels or f"people's judgments in the suite {spec.suite}"

    @dg.multi_asset(
        name=names("judged_set", spec.id),
        specs=[
            dg.AssetSpec(
                asset_key(*key_prefix, "judged_sets", spec.id),
                group_name="judged_sets",
                kinds={"parquet"},
                description=f"Frozen from {source}.",
            )
        ],
    )
    def judged_set() -> dg.MaterializeResult[None]:
        with as_failure():
            built = project.judged_sets.build(spec.id)
        return dg.MaterializeResult(
            data_version=dg.DataVersion(built.digest),
            metadata={"version": built.version, "dagster/row_count": built.cases},
        )

    return judged_set


def calibration_asset(project: Project, layout: Layout, spec: CalibrationSpec) -> dg.AssetsDefinition:
    key = layout.key("calibration")

    @dg.multi_asset(
        name=layout.name("calibration"),
        specs=[
            dg.AssetSpec(
                key,
                deps=[layout.scorecard],
                group_name=layout.group,
                kinds={"duckdb"},
                description="The judges against people.",
            )
        ],
        check_specs=[
            dg.AssetCheckSpec("agrees_with_people", asset=key, description=f"Kappa is {spec.min_kappa:g} or more.")
        ],
    )
    def calibration() -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        with as_failure():
            result = project.calibrate(layout.suite.id, *spec.judges, routine=True)
        shown = page_markdown(calibration_page(result)) + "\n" + markdown_image(calibration_chart(result), "Accuracy")
        figures = {name: value for name in ("n", "accuracy", "kappa") if (value := getattr(result, name)) is not None}
        yield dg.MaterializeResult(metadata=figures | {"calibration": dg.MetadataValue.md(shown)})
        yield _check(result, spec)

    return calibration


def _check(result: Calibration, spec: CalibrationSpec) -> dg.AssetCheckResult:
    # Older versions are shown for comparison; only the first of each judge is in use.
    in_use = {one.judge.partition("@")[0]: one for one in reversed([result, *result.others])}.values()
    if scarce := [one.judge for one in in_use if one.n < spec.min_runs or one.kappa is None]:
        told = (
            f"Too little to tell for {', '.join(scarce)}: it takes {spec.min_runs} judged runs, with both yes and no."
        )
        return dg.AssetCheckResult(passed=False, severity=dg.AssetCheckSeverity.WARN, description=told)
    told = "; ".join(f"{one.judge}: kappa {one.kappa:.2f}" for one in in_use)
    return dg.AssetCheckResult(passed=all((one.kappa or 0) >= spec.min_kappa for one in in_use), description=told)
