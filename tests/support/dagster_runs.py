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


def backfill(definitions, instance, assets=None, **options):
    """All partitions in one Dagster run, as the UI does it."""
    keys = instance.get_dynamic_partitions("s_evaluations")
    tags = {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
    selection = assets and [dg.AssetKey.from_user_string(asset) for asset in assets]
    job = definitions.resolve_job_def("s_rejudge")
    return job.execute_in_process(instance=instance, tags=tags, asset_selection=selection, **options)


class Daemon:
    """Ticks the suite's sensor and applies what it asks for."""

    def __init__(self, instance):
        self.instance, self.cursor = instance, None

    def settle(self, definitions):
        result = tick(definitions, self.instance, "s_evaluations_sensor", self.cursor)
        self.cursor = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        for request in result.dynamic_partitions_requests:
            for key in request.partition_keys:
                if isinstance(request, dg.AddDynamicPartitionsRequest):
                    self.instance.add_dynamic_partitions("s_evaluations", [key])
                else:
                    self.instance.delete_dynamic_partition("s_evaluations", key)
        for request in result.run_requests:
            definitions.resolve_job_def("s_report_gates").execute_in_process(request.run_config, self.instance)
        return self.statuses()

    def statuses(self):
        """For each key, its scorecard's status and its gate's, as the UI counts them."""
        keys, scorecard = self.instance.get_dynamic_partitions("s_evaluations"), dg.AssetKey(["s", "scorecard"])
        made = self.instance.get_status_by_partition(
            scorecard, keys, dg.DynamicPartitionsDefinition(name="s_evaluations")
        )
        checks = self.instance.event_log_storage.get_asset_check_partition_info([dg.AssetCheckKey(scorecard, "gate")])
        gates = {one.partition_key: one.latest_execution_status.value for one in checks if one.is_current}
        decided = {key: status for key, status in gates.items() if status != "PLANNED"}
        return {key: (made and made[key] and made[key].value, decided.get(key)) for key in keys}

    def check(self, name):
        key = dg.AssetCheckKey(dg.AssetKey(["s", "scorecard"]), name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation
