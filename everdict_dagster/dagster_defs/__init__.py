"""The project as Dagster assets, resources, jobs and sensors."""

from everdict_dagster.dagster_defs.alerts import webhook_alert
from everdict_dagster.dagster_defs.component import EverdictComponent
from everdict_dagster.dagster_defs.definitions import build_definitions
from everdict_dagster.dagster_defs.resources import JudgeResource, StoreResource
from everdict_dagster.dagster_defs.scores import docker_judge_op

__all__ = [
    "EverdictComponent",
    "JudgeResource",
    "StoreResource",
    "build_definitions",
    "docker_judge_op",
    "webhook_alert",
]
