"""Tells a team whether their AI agent got better or worse."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from everdict_dagster.dagster_defs import (
        EverdictComponent,
        JudgeResource,
        StoreResource,
        build_definitions,
        docker_judge_op,
        webhook_alert,
    )
    from everdict_dagster.harnesses.recording import record_tool_call, record_usage, tool
    from everdict_dagster.project import Project, load_project
    from everdict_dagster.records.base.errors import EverdictError, OutageError
    from everdict_dagster.records.data.cases import Case
    from everdict_dagster.records.data.runs import Run
    from everdict_dagster.records.data.scores import Score

__all__ = [
    "Case",
    "EverdictComponent",
    "EverdictError",
    "JudgeResource",
    "OutageError",
    "Project",
    "Run",
    "Score",
    "StoreResource",
    "build_definitions",
    "docker_judge_op",
    "load_project",
    "record_tool_call",
    "record_usage",
    "tool",
    "webhook_alert",
]

# Each is imported on first use, so that an agent that only records its tools loads neither Dagster nor DuckDB.
_HOMES = {
    "Case": "records.data.cases",
    "EverdictComponent": "dagster_defs",
    "EverdictError": "records.base.errors",
    "JudgeResource": "dagster_defs",
    "OutageError": "records.base.errors",
    "Project": "project",
    "Run": "records.data.runs",
    "Score": "records.data.scores",
    "StoreResource": "dagster_defs",
    "build_definitions": "dagster_defs",
    "docker_judge_op": "dagster_defs",
    "load_project": "project",
    "record_tool_call": "harnesses.recording",
    "record_usage": "harnesses.recording",
    "tool": "harnesses.recording",
    "webhook_alert": "dagster_defs",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
