"""Two evaluations compared, and two versions of a judge."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.record import Interval, Record
from everdict_dagster.records.data.scores import Direction
from everdict_dagster.records.results.preferences import Preference

Decision = Literal["pass", "inconclusive", "blocked_missing", "block", "not_comparable", "no_baseline"]
Reading = Literal["improved", "regressed", "changed", "within_noise", "too_few_cases", "incomplete", "unmeasured"]
Basis = Literal["cases", "trials", "sequence"]


class Difference(Record):
    """One figure, over the cases that have it on both sides."""

    metric: str
    direction: Direction
    pairs: int
    lost: int
    """Cases that have it in the baseline and not, or not in every trial, in the candidate."""
    baseline: float | None = None
    candidate: float | None = None
    delta: float | None = None
    stderr: float | None = None
    ci: Interval | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    """The one that the reading rests on: by Holm's method, for all but the verdict."""
    basis: Basis | None = None
    """The test: over the cases, over the trials of these cases, or over the sequence of one that stopped early."""
    reading: Reading = "unmeasured"
    cases_up: int = 0
    cases_down: int = 0


class Comparison(Record):
    suite: str
    baseline: str | None
    """None if there is none yet, so that only the floors apply."""
    candidate: str
    decision: Decision
    reasons: list[str]
    verdict: Difference
    alpha: float = 0.05
    """The intervals cover 1 - alpha, and hold 0 exactly where the reading is not beyond noise."""
    broke: list[str] = Field(default_factory=list)
    fixed: list[str] = Field(default_factory=list)
    missing: list[str] = Field(default_factory=list)
    new: list[str] = Field(default_factory=list)
    metrics: list[Difference] = Field(default_factory=list)
    smallest_detectable_drop: float | None = None
    baseline_began: datetime | None = None
    """It tells the baseline from another evaluation of the same name."""
    judges: list[str] = Field(default_factory=list)
    """The digests of those that the two were read by."""
    preference: Preference | None = None

    @property
    def is_red(self) -> bool:
        return self.decision not in ("pass", "no_baseline")


class Flip(Record):
    evaluation: str
    case_id: str
    trial: int
    before: bool
    after: bool
    reason_before: str | None
    reason_after: str | None


class JudgedTwice(Record):
    """An evaluation, over the runs that both versions scored. Its figure is the pass rate, else the mean."""

    evaluation: str
    runs: int
    before: float
    after: float
    rank_before: int
    rank_after: int


class PastGate(Record):
    """A gate's decision, and what it would have been by the other judge."""

    evaluation: str
    baseline: str | None
    before: Decision
    after: Decision | None = None
    """None if that cannot be told, and then `reasons` says why."""
    reasons: list[str] = Field(default_factory=list)

    @property
    def is_changed(self) -> bool:
        return self.after not in (None, self.before)


class JudgeDiff(Record):
    suite: str
    before: str
    after: str
    evaluations: list[JudgedTwice]
    flips: list[Flip]
    ranking_changed: bool
    gates: list[PastGate] = Field(default_factory=list)
