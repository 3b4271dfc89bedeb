"""What the evaluation loop needs of an agent under test."""

from typing import Protocol

from everdict_dagster.records.cases import Case
from everdict_dagster.records.runs import Run


class Harness(Protocol):
    def prepare(self) -> None:
        """Raise if it cannot run at all, before anything is stored."""

    async def run(self, case: Case) -> Run:
        """What goes wrong in one case is recorded in its run, not raised."""

    async def close(self) -> None: ...
