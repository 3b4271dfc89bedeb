"""Importing the files that arrive in a watched folder."""

import dagster as dg

from everdict_dagster.dagster_defs.layout import AssetJob, Layout
from everdict_dagster.dagster_defs.runs import FILE_TAG


def import_sensor(layout: Layout, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("import_sensor"),
        job=job,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=15,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Imports and judges each new file of the watched folder, once."""
        arrivals, seen = layout.steps.arrivals(set((context.cursor or "").split()))
        files = {arrival.evaluation: arrival.location for arrival in arrivals}
        return dg.SensorResult(
            [dg.RunRequest(run_key=name, partition_key=name, tags={FILE_TAG: file}) for name, file in files.items()],
            dynamic_partitions_requests=[layout.partitions.build_add_request(list(files))] if files else [],
            cursor=" ".join(sorted(seen)),
        )

    return sensor
