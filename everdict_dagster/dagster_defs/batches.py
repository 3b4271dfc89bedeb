"""The sensor that finishes an evaluation once its judges' batches have ended."""

from collections.abc import Iterator
from itertools import groupby

import dagster as dg

from everdict_dagster.dagster_defs import sensors
from everdict_dagster.dagster_defs.layout import BACKFILL, COLLECTS, PARTITION, RANGE_END, RANGE_START, AssetJob, Layout
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.base.names import split_reference


def batch_sensor(layout: Layout, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("batch_sensor"),
        job=job,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=60,
    )
    def sensor(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Launches the run that collects a batch which has ended. If that fails it tries again, less and less often."""
        return list(_requests(layout, context.instance)) or dg.SkipReason("No batch is ready to be collected.")

    return sensor


def _requests(layout: Layout, instance: dg.DagsterInstance) -> Iterator[dg.RunRequest]:
    keys = list(instance.get_dynamic_partitions(str(layout.partitions.name)))
    due = layout.steps.to_collect(layout.judges, sensors.busy_keys(layout, instance, keys))
    # A range holds only neighbours: any other key in it would be judged unasked.
    for collection, neighbours in groupby(keys, due.get):
        if collection is None:
            continue
        names = list(neighbours)
        # Collecting for an earlier version of a judge is one piece of work, and finishing by the present one another.
        work = digest([layout.suite.id, names, list(collection.tokens), *collection.versions])
        tries = instance.get_run_records(dg.RunsFilter(tags={COLLECTS: work}))
        if sensors.seconds_to_next_try(tries) > 0:
            continue
        tags = {RANGE_START: names[0], RANGE_END: names[-1]} if names[1:] else {PARTITION: names[0]}
        tags |= {COLLECTS: work} | ({BACKFILL: collection.backfill} if collection.backfill else {})
        resources = {
            layout.resource_key(judge_id): {"config": {"id": judge_id, "version": version}}
            for judge_id, version in map(split_reference, collection.versions)
        }
        yield dg.RunRequest(f"{work}-{len(tries)}", {"resources": resources} if resources else None, tags)
