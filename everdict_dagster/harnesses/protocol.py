"""What the evaluation loop needs of an agent under test."""

from typing import Protocol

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
