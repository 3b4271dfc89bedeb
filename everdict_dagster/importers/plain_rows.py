"""The commonest row of runs: a task and its answer in prose, and columns that say nothing more to us.

It needs none of what `RunTable` looks for in other rows, and is read in half the time without that.
"""

from functools import lru_cache

from everdict_dagster.importers.case_images import may_hold_images
from everdict_dagster.importers.datasets import EVERDICT_FIELDS, id_text
from everdict_dagster.importers.layouts import may_hold_choices
from everdict_dagster.importers.score_columns import may_hold_scores
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import Event, message

_FIELDS = {"caseId", "trial", "task", "output", "expected"}


def is_plain(fields: dict[str, Json], others: dict[str, Json]) -> bool:
    return (
        fields.keys() <= _FIELDS
        and type(fields.get("expected", "")) is str
        and is_prose(fields.get("task"), fields.get("output"))
        and (not others or are_only_metadata(tuple(others)))
    )


def is_prose(task: Json, output: Json) -> bool:
    """Neither can be messages, or any other JSON."""
    if type(task) is not str or type(output) is not str:
        return False
    return task.lstrip()[:1] not in ("", "[", "{") and output.lstrip()[:1] not in ("[", "{")


@lru_cache(maxsize=256)
def are_only_metadata(columns: tuple[str, ...]) -> bool:
    return not may_hold_scores(columns) and not any(
        may_hold_choices(name) or may_hold_images(name) or name in EVERDICT_FIELDS for name in columns
    )


def prose_trace(task: str, output: str) -> list[Event]:
    return [message("user", task), message("assistant", output)]


def plain_run(case_id: Json, fields: dict[str, Json], others: dict[str, Json]) -> Run:
    task, output = fields["task"], fields["output"]
    case: dict[str, Json] = {"id": id_text(case_id), "task": task}
    if fields.get("expected", "").strip():
        case["expected"] = fields["expected"]
    if others:
        case["metadata"] = dict(sorted(others.items()))
    return Run(Case.unchecked(case), prose_trace(task, output), output, evidence={UNOBSERVED: True})
