"""Importing the runs that arrive in a watched folder."""

import dagster as dg

from everdict_dagster.dagster_defs.layout import AssetJob, Layout

FILE_TAG = "everdict/import_file"
"""For people. The store knows which file a key is of."""


def import_sensor(layout: Layout, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("import_sensor"),
        job=job,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=15,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Imports and judges each new run of the watched folder's files, once."""
        waiting, seen = layout.steps.arrivals(set((context.cursor or "").split()))
        requests = [
            dg.RunRequest(run_key=attempt, partition_key=arrival.evaluation, tags={FILE_TAG: arrival.location})
            for attempt, arrival in waiting.items()
        ]
        keys = [request.partition_key for request in requests if request.partition_key]
        return dg.SensorResult(
            requests,
            dynamic_partitions_requests=[layout.partitions.build_add_request(keys)] if keys else [],
            cursor=" ".join(sorted(seen)),
        )

    return sensor
