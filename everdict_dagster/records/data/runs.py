"""A run: one trial of one case."""

import os
import random
from dataclasses import dataclass, field
from typing import Literal

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.traces import Event, final_answer, of_kind

RunStatus = Literal["completed", "failed", "infra_failed"]
SENT_IMAGES = "sentImages"
"""In an imported run's evidence: the URLs of the images in its user's messages."""
UNOBSERVED = "unobserved"
"""In a run's evidence: only its answer was seen, so it may have called any tool."""


_random = random.Random()  # our own, since agents seed the shared one; and no system call for each id
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    return _random.getrandbits(96).to_bytes(12).hex()


@dataclass(slots=True)
class Run:
    """One trial of one case. A judge's function that names `run` gets a copy, without the model's reasoning.

    Attributes:
        case: What the agent was asked.
        trace: Its events in order, each a dict with `kind` and `t`, in milliseconds.
        output: What the agent returned, as JSON values.
        error: What went wrong, unless it completed. Judges see only runs that did.
        snapshot: Its environment as the agent left it.
        evidence: What else was recorded, by name.
        duration_ms: How long the agent took, if that is known.
        trial: Counted from 0.
    """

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
        """The agent's last message."""
        return final_answer(self.trace)

    @property
    def contexts(self) -> list[str] | None:
        """The texts that it retrieved, or None if no retrieval was seen."""
        return (self.evidence or {}).get("contexts")

    @property
    def tool_calls(self) -> list[Event] | None:
        """Each has `name` and `args`. None if only the answer was seen, so that it may have called any tool."""
        return None if (self.evidence or {}).get(UNOBSERVED) else of_kind(self.trace, "tool_call")
