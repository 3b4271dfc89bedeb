"""One case in full: its runs beside the baseline's, and its history."""

from datetime import datetime

from pydantic import Field

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.judgments import Judgment
from everdict_dagster.records.data.scores import Score, Vote
from everdict_dagster.records.results.details import Outcome
from everdict_dagster.records.results.runs import Change
from everdict_dagster.records.results.scorecards import Spend


class Lane(Record):
    """One judge's work on one run."""

    judge: str
    kind: str
    metric: str
    votes: bool
    vote: Vote = "unknown"
    scores: list[Score] = Field(default_factory=list)
    """Empty if it has yet to score the run."""
    prompt: str | None = None
    replies: list[str] = Field(default_factory=list)
    stderr: str | None = None
    model: str | None = None
    usage: Spend | None = None
    latency_ms: float | None = None
    notes: list[str] = Field(default_factory=list)


class WholeRun(Record):
    run_id: str
    trial: int
    outcome: Outcome
    reasons: list[str]
    error: str | None
    output: Json
    trace: list[dict[str, Json]]
    contexts: list[str]
    screenshot: str | None
    """As a `data:` URL."""
    snapshot: dict[str, Json] | None
    duration_ms: float | None
    usage: Spend
    judges: list[Lane]
    judgments: list[Judgment] = Field(default_factory=list)
    """With those that were superseded or withdrawn, newest first."""
    beside: int | None = None
    """The baseline's trial that is most telling beside it."""
    parts_at: int | None = None
    """The first event of its trace that the other does not have."""


class Setting(Record):
    name: str
    before: str | None
    after: str | None


class CaseRuns(Record):
    suite: str
    evaluation: str
    case: dict[str, Json]
    change: Change | None
    runs: list[WholeRun]
    """The one that shows the change, or else the worst, comes first."""
    baseline: str | None
    """The evaluation that it is held against."""
    is_gates_baseline: bool
    baseline_runs: list[WholeRun]
    notes: list[str]
    changes: list[str]
    """What differs between the two evaluations."""
    settings: list[Setting]
    """The agent's that differ."""

    @property
    def baseline_title(self) -> str:
        return f"{self.baseline} ({'baseline' if self.is_gates_baseline else 'for comparison'})"


class CaseResult(Record):
    evaluation: str
    began: datetime
    is_baseline: bool
    is_changed: bool
    """Its task or expected answer is not that of the newest."""
    outcomes: dict[int, Outcome]
    """By trial."""
    output: str | None
    reasons: list[str]


class CaseHistory(Record):
    suite: str
    case_id: str
    task: str
    results: list[CaseResult]
    """Newest first."""
    older: int
    """The evaluations that were not looked at."""
    next_offset: int
