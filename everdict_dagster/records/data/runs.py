"""A run: one trial of one case."""

import os
import random
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.traces import Event, final_answer

RunStatus: TypeAlias = Literal["completed", "failed", "infra_failed"]
UNOBSERVED = "unobserved"
"""In a run's evidence: only its answer was seen, so it may have called any tool."""


_random = random.Random()  # our own, since agents seed the shared one; and no system call for each id
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    return _random.randbytes(12).hex()


@dataclass(slots=True)
class Run:
    case: Case
    trace: list[Event]
    output: Json = None
    status: RunStatus = "completed"
    """`failed` is the agent's fault and fails the run. `infra_failed` is not, and is tried again."""
    error: str | None = None
    snapshot: dict[str, Json] | None = None
    evidence: dict[str, Json] | None = None
    graded: list[Json] = field(default_factory=list)
    """What each of the case's graders printed in the run's box."""
    duration_ms: float | None = None
    position: int = 0
    """Its case's, in the dataset or the import."""
    trial: int = 0
    has_fixed_task: bool = True
    """False if the task was read off a recorded conversation, whose opening may differ from run to run."""
    user_digest: str | None = None
    """Of the simulated user that it talked with. With another, its case is not the same case."""
    retry_after: float | None = None
    """Set if an outage ended it: the seconds that the provider asked for, or 0. Not stored."""
    most_tries: int = 2
    """How often in all to try it now, if it is `infra_failed`. Not stored."""
    id: str = field(default_factory=new_id)

    @property
    def answer(self) -> str | None:
        return final_answer(self.trace)
