"""An evaluation's runs as rows of a table, and the groups that they fall into."""

from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.record import Record, Spec
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.details import Outcome
from everdict_dagster.records.results.scorecards import VerdictSummary

Change = Literal["broke", "fixed"]
Selection = Literal["broke", "fixed", "failed", "undecided", "flaky", "passed"]
OF_CASES = ("broke", "fixed", "flaky")
"""These are said of a case, so they give one run of each."""


class RunQuery(Spec):
    only: Selection | None = None
    where: list[str] = Field(default_factory=list, max_length=20)
    """Each is COLUMN=VALUE, with a value that the slices by that column have."""
    search: str | None = Field(default=None, max_length=1000)
    sort: str | None = None
    """A column, after a `-` for the largest first. By default those that broke lead, and then those that failed."""
    against: str | None = None
    """By default the baseline that it was gated on, or else the previous evaluation."""
    offset: int = Field(default=0, ge=0, le=2**31)
    limit: int | None = Field(default=None, ge=1, le=2**31)


class RunRow(Record):
    """Its task and output are their first 400 characters."""

    run_id: str
    case_id: str
    trial: int
    outcome: Outcome
    change: Change | None
    case_passed: int
    case_runs: int
    task: str
    output: str | None
    reasons: list[str]
    scores: list[Score]
    status: str
    tags: list[str]
    duration_ms: float | None
    usd: float | None
    tool_calls: int


class RunPage(Record):
    suite: str
    evaluation: str
    against: str | None
    is_finished: bool
    runs_asked: int
    """How many it has when it is whole."""
    total: int
    """Of the rows that match, of which `runs` has those from `offset` on."""
    offset: int
    counts: dict[str, int]
    """What each value of `only` would give, and under `all` what none would."""
    runs: list[RunRow]


class RunSlice(VerdictSummary):
    value: str | None
    """None for the runs that have none."""
    cases: int


class FailureGroup(Record):
    """Runs that share one thing. A run may be in several groups."""

    kind: Literal["crash", "outage", "milestone", "criterion", "tool error", "reason", "unmeasured", "lost"]
    subject: str
    """The metric, the tool, or the pairwise judge by which they lost."""
    pattern: str
    """The text that they share, with `…` where it varies."""
    example: str
    runs: int
    """Those that did not pass."""
    cases: int
    passed: int
    """The runs that have it too, and passed all the same."""
    where: str
    """The filter that lists them."""
