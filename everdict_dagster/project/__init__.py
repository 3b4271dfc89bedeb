"""The Python API. The command line, Dagster and the server all work through it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from everdict_dagster.operations.browsing.report import check_report_path
    from everdict_dagster.operations.context import Progress
    from everdict_dagster.operations.evaluation.alerts import Due, post_to_webhook
    from everdict_dagster.operations.evaluation.budget import RefusedError
    from everdict_dagster.operations.evaluation.standing import watched_by
    from everdict_dagster.operations.evaluation.steps import Choice, RunsSummary, Steps
    from everdict_dagster.operations.evaluation.unfinished import UnfinishedError
    from everdict_dagster.operations.people.queues import QueueKind
    from everdict_dagster.operations.setup.init import init_project
    from everdict_dagster.project.browsing import Browsing
    from everdict_dagster.project.judges import WhichRun
    from everdict_dagster.project.project import Project, load_project
    from everdict_dagster.store.work import Shard

__all__ = [
    "Browsing",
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

# Each is imported on first use, which a command's start-up would otherwise pay for.
_HOMES = {
    "Browsing": "project.browsing",
    "Choice": "operations.evaluation.steps",
    "Due": "operations.evaluation.alerts",
    "Progress": "operations.context",
    "Project": "project.project",
    "QueueKind": "operations.people.queues",
    "RefusedError": "operations.evaluation.budget",
    "RunsSummary": "operations.evaluation.steps",
    "Shard": "store.work",
    "Steps": "operations.evaluation.steps",
    "UnfinishedError": "operations.evaluation.unfinished",
    "WhichRun": "project.judges",
    "check_report_path": "operations.browsing.report",
    "init_project": "operations.setup.init",
    "load_project": "project.project",
    "post_to_webhook": "operations.evaluation.alerts",
    "watched_by": "operations.evaluation.standing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"everdict_dagster.{_HOMES[name]}"), name)
