"""What the authoring loop for judges takes and gives."""

from pydantic import Field

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.scorecards import Spend


class RunChoice(Record):
    suite: str | None = None
    evaluation: str | None = None
    case_id: str | None = None
    trial: int | None = None


class RunName(Record):
    suite: str
    evaluation: str
    case_id: str
    trial: int
    run_id: str

    def __str__(self) -> str:
        return f"{self.suite} / {self.evaluation}, case {self.case_id}, trial {self.trial}"


class VersionListing(Record):
    id: str
    version: str
    kind: str
    description: str | None
    owner: str
    version_tags: list[str]
    declared: bool
    registered: bool


class Validation(Record):
    reference: str
    valid: bool
    problems: list[str]
    notes: list[str]


class Preview(Record):
    judge: str
    run: RunName
    system: str | None = None
    prompt: str | None = None
    context: Json = None
    evidence: dict[str, int]
    """The characters in each slot; 0 where the run has nothing for it, or the judge is not shown it."""
    cuts: dict[str, int] = Field(default_factory=dict)
    unmet: list[str]
    notes: list[str]


class Trial(Record):
    judge: str
    run: RunName
    scores: list[Score]
    raw: str | None
    stderr: str | None
    latency_ms: float | None
    usage: Spend


class AddedCase(Record):
    dataset: str
    file: str
    case: dict[str, Json]
    notes: list[str]
