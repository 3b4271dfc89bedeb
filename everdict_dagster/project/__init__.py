"""The Python API. The command line, Dagster and the server all work through it."""

from everdict_dagster.operations.context import Progress
from everdict_dagster.operations.evaluation.alerts import Due, post_to_webhook
from everdict_dagster.operations.evaluation.budget import RefusedError
from everdict_dagster.operations.evaluation.standing import watched_by
from everdict_dagster.operations.evaluation.steps import Choice, RunsSummary, Steps
from everdict_dagster.operations.evaluation.variants import UnfinishedError
from everdict_dagster.operations.people.queues import QueueKind
from everdict_dagster.operations.results.report import check_path as check_report_path
from everdict_dagster.operations.setup.init import init as init_project
from everdict_dagster.project.judges import WhichRun
from everdict_dagster.project.project import Project, load_project
from everdict_dagster.store.work import Shard

__all__ = [
    "Choice",
    "Due",
    "Progress",
    "Project",
    "QueueKind",
    "RefusedError",
    "RunsSummary",
    "Shard",
    "Steps",
    "UnfinishedError",
    "WhichRun",
    "check_report_path",
    "init_project",
    "load_project",
    "post_to_webhook",
    "watched_by",
]
