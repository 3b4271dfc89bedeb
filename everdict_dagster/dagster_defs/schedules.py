"""A suite's `schedule`."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from everdict_dagster.dagster_defs.layout import PARTITION, AssetJob, Layout
from everdict_dagster.records.specs.project import ScheduleSpec


def evaluation_schedule(layout: Layout, spec: ScheduleSpec, job: AssetJob) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=layout.name("schedule"),
        cron_schedule=spec.cron,
        execution_timezone=spec.timezone,
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        """A new evaluation of each harness's newest version, compared with the baseline."""
        # The name comes from the tick, so a tick that is repeated resumes. In UTC, no hour comes twice.
        label = f"{context.scheduled_execution_time.astimezone(UTC):%Y%m%d-%H%M}Z"
        for harness in layout.steps.harness_keys(newest_only=True):
            key = f"{harness}@{label}"
            if context.scheduled_execution_time > datetime.now(UTC):  # a preview, which must leave no partition
                yield dg.RunRequest(run_key=key, tags={PARTITION: key})
            else:
                context.instance.add_dynamic_partitions(str(layout.partitions.name), [key])
                yield dg.RunRequest(run_key=key, partition_key=key)

    return schedule
