"""What the evaluation loop needs of an agent under test."""

from collections.abc import Collection, Mapping
from typing import Protocol

from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Event, of_kind


class Harness(Protocol):
    def prepare(self) -> None:
        """Raise if it cannot run at all, before anything is stored."""

    async def run(self, case: Case) -> Run:
        """What goes wrong in one case is recorded in its run, not raised."""

    async def close(self) -> None: ...


def opening(case: Case, asked: str | None = None) -> list[Event]:
    """The start of a trace: the conversation up to the task. Tool calls of earlier turns are not this run's."""
    return of_kind(chat.to_events([*case.messages, {"role": "user", "content": asked or case.task}]), "message")


def unplaced(case: Case, slots: Collection[str], columns: Mapping[str, str]) -> list[str]:
    """The case's input and choices, unless a template's slots, or the columns that fill them, give them a place."""
    parts = []
    inner = map(column_key, case.input) if isinstance(case.input, dict) else ()
    if "input" not in slots and columns.keys().isdisjoint(inner) and case.input not in columns.values():
        parts.append(case.further_input)
    if "choices" not in slots and not (case.choices and set(case.choices) <= set(columns.values())):
        parts.append(case.lettered_choices)
    return list(filter(None, parts))
