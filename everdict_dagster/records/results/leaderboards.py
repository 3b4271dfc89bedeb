"""Many evaluations of one suite: their ranking, their course over time, and what they say of its cases."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.record import Interval, Record
from everdict_dagster.records.results.comparisons import Decision
from everdict_dagster.records.results.scorecards import Status

Health = Literal["never_passes", "always_passes", "flaky", "separates", "undecided"]


class Entry(Record):
    """One line of a leaderboard. One that cannot be ranked has no figures, and a `note` that says why."""

    evaluation: str
    rank: int | None = None
    pass_rate: float | None = None
    ci: Interval | None = None
    groups: list[str] = Field(default_factory=list)
    """No two that share a letter can be told apart."""
    tied_with: list[str] = Field(default_factory=list)
    """All that it cannot be told apart from."""
    passed: int | None = None
    failed: int | None = None
    undecided: int | None = None
    cases: int | None = None
    """Those that all the ranked ones share, which its figures are of."""
    cases_left_out: int | None = None
    metric: str | None = None
    """What it is ranked by, if not the pass rate."""
    mean: float | None = None
    mean_ci: Interval | None = None
    is_share: bool = True
    """Whether what it is ranked by lies between 0 and 1, and is no count or cost."""
    usd_per_run: float | None = None
    """The agent's own, over all its runs."""
    latency_ms: float | None = None
    latency_ci: Interval | None = None
    harness: str | None = None
    note: str | None = None


class TrendPoint(Record):
    evaluation: str
    began: datetime
    harness: str | None
    variant: str | None
    status: Status
    is_subset: bool
    is_baseline: bool
    cases: int
    pass_rate: float | None = None
    ci: Interval | None = None
    undecided: int | None = None
    decision: Decision | None = None
    usd_per_run: float | None = None
    latency_ms: float | None = None
    changed: list[Literal["judges", "cases"]] = Field(default_factory=list)
    """Since the point before. A step here need not be the agent's doing."""
    means: dict[str, float | None] = Field(default_factory=dict)
    """By metric."""


class CaseHealth(Record):
    case_id: str
    health: Health
    passed: int
    failed: int
    undecided: int
    discrimination: float | None
    """Over three systems or more, the correlation of its pass rate with theirs on the other cases."""
    task: str
    pass_rates: dict[str, float | None]
    """By system."""


class SuiteHealth(Record):
    suite: str
    systems: dict[str, list[str]]
    """With the evaluations of each."""
    counts: dict[Health, int]
    has_repeats: bool
    """Whether any system ran a case twice, without which flakiness cannot be seen."""
    cases_left_out: int
    """Those that not all the evaluations have."""
    left_out: dict[str, str]
    """Evaluations, each with the reason."""
    cases: list[CaseHealth]
