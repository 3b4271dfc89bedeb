"""Dagster runs and ticks in this process."""

import dagster as dg


def materialize(definitions, instance, key, job="s_evaluate", **options):
    instance.add_dynamic_partitions("s_evaluations", [key])
    return definitions.resolve_job_def(job).execute_in_process(instance=instance, partition_key=key, **options)


def shown(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        made.asset_key.to_user_string(): {name: entry.value for name, entry in made.metadata.items()} for made in events
    }


def tick(definitions, instance, name, cursor=None):
    with dg.build_sensor_context(instance_ref=instance.get_ref(), cursor=cursor, definitions=definitions) as context:
        return definitions.resolve_sensor_def(name).evaluate_tick(context)
