"""A scorecard: an evaluation's summary, and what it was made from."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field

from everdict_dagster.records.base.on_demand import OnDemand
from everdict_dagster.records.base.record import Interval, Record
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation, HarnessRef, Subset, now
from everdict_dagster.records.data.extents import AddedTrials, EarlyStop
from everdict_dagster.records.data.scores import Direction, JudgeRef
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.assertions import why_not_passed
from everdict_dagster.records.results.comparisons import Comparison, Decision, Difference
from everdict_dagster.records.results.spend import Spend as Spend
from everdict_dagster.records.specs.project import GateSpec

Status = Literal["complete", "pending", "stopped_early", "unfinished"]


class VerdictSummary(Record):
    passed: int
    failed: int
    undecided: int
    pass_rate: float | None
    stderr: float | None
    ci: Interval | None


class Slice(VerdictSummary):
    tag: str
    cases: int


class MetricSummary(Record):
    metric: str
    count: int
    unmeasured: int
    mean: float | None
    stderr: float | None
    ci: Interval | None
    pass_rate: float | None
    direction: Direction
    distribution: dict[str, int] = Field(default_factory=dict)


class TrialSummary(Record):
    """Each mapping is by k, over all decided cases. `cases_at_k` says how many have k verdicts."""

    pass_at_k: dict[str, float]
    pass_pow_k: dict[str, float]
    pass_at_k_ci: dict[str, Interval | None]
    pass_pow_k_ci: dict[str, Interval | None]
    cases_at_k: dict[str, int]
    flaky_cases: int


class JudgeSpend(Spend):
    reused: int = 0
    """Verdicts that were not paid for again."""
    saved_usd: float | None = 0
    cut: int = 0
    """Verdicts that were given on evidence with its middle cut."""


class UsageSummary(Record):
    harness: Spend
    judges: JudgeSpend
    user: Spend | None = None
    """The simulated user's."""

    @property
    def parts(self) -> list[Spend]:
        return [spend for spend in (self.harness, self.judges, self.user) if spend and spend.calls]

    @property
    def known_usd(self) -> float | None:
        """None if no call with a price was seen."""
        priced = [spend.known_usd for spend in self.parts if spend.calls > spend.unpriced_calls]
        return sum(priced) if priced else None


class Problem(Record):
    """Runs that failed, or scores that are not measured, for one reason."""

    source: str
    reason: str
    count: int
    case_id: str
    detail: str


class WorstCase(Record):
    case_id: str
    task: str
    failed: int
    runs: int
    reason: str


class CorrectedRate(Record):
    """By prediction-powered inference. The figures are None until enough of the sample is judged."""

    pass_rate: float | None
    stderr: float | None
    ci: Interval | None
    judged: int
    drawn: int
    last_judgment: str | None
    held_back: int = 0
    """Later runs that are judged, and count only once the run `held_by` is."""
    held_by: str | None = None


class Scorecard(Record):
    suite: str
    evaluation: str
    cases: int
    runs: int
    pending: int
    """Runs and scores that are absent or will be tried again."""
    verdict: VerdictSummary
    metrics: list[MetricSummary]
    trials: TrialSummary
    slices: list[Slice]
    usage: UsageSummary
    problems: list[Problem]
    harness: HarnessRef | None
    dataset: DatasetRef | None
    subset: Subset | None
    judges: list[JudgeRef]
    voters: list[str]
    """The overall metrics that decided the verdicts."""
    latency_ms: MetricSummary | None = None
    """Of the completed runs that have a duration."""
    cut_off: int = 0
    """Runs in which a reply of the agent's was cut off by length. They are judged as they stand."""
    unfit: str | None = None
    """Why nothing can be decided on it: it mostly crashed, or its judges measured nothing."""
    stopped_early: EarlyStop | None = None
    added_trials: list[AddedTrials] = Field(default_factory=list)
    worst_cases: list[WorstCase] = Field(default_factory=list)
    gate: Annotated[Comparison, OnDemand(Comparison)] | None = None
    gate_policy: GateSpec | None = None
    chosen_baseline: str | None = None
    """Set if it was not the suite's, so that a backfill compares with the same one."""
    corrected: CorrectedRate | None = None
    against: Annotated[Comparison, OnDemand(Comparison)] | None = None
    """One that was asked for beside it. It decides nothing, and is never stored."""
    created_at: datetime = Field(default_factory=now)

    @classmethod
    def without_result(cls, suite: str, evaluation: str, reason: str) -> Self:
        """For an alert about an evaluation that could not run. It has no runs, and is never stored."""
        verdict = Difference(metric="verdict", direction="higher_is_better", pairs=0, lost=0)
        return cls(
            suite=suite,
            evaluation=evaluation,
            cases=0,
            runs=0,
            pending=0,
            verdict=VerdictSummary(passed=0, failed=0, undecided=0, pass_rate=None, stderr=None, ci=None),
            metrics=[],
            trials=TrialSummary(
                pass_at_k={}, pass_pow_k={}, pass_at_k_ci={}, pass_pow_k_ci={}, cases_at_k={}, flaky_cases=0
            ),
            slices=[],
            usage=UsageSummary(harness=Spend.of(Usage()), judges=JudgeSpend.of(Usage())),
            problems=[],
            harness=None,
            dataset=None,
            subset=None,
            judges=[],
            voters=[],
            unfit=reason,
            gate=Comparison(
                suite=suite,
                baseline=None,
                candidate=evaluation,
                decision="blocked_missing",
                reasons=[reason],
                verdict=verdict,
            ),
        )

    def assert_passed(self) -> None:
        """For a test.

        Raises:
            AssertionError: With the cases and their reasons, if the gate is red or the evaluation is unfit; or, where
                there is no gate or no baseline, if any run failed or is undecided.
        """
        __tracebackhide__ = True  # pytest then shows the test's own line
        if problem := why_not_passed(self):
            raise AssertionError(problem)

    @property
    def voting(self) -> list[JudgeRef]:
        return [judge for judge in self.judges if judge.metric in self.voters]


class Listing(Record):
    """One line of `everdict list`."""

    suite: str
    evaluation: str
    harness: str | None
    cases: int
    runs: int
    status: Status
    verdict: VerdictSummary | None
    decision: Decision | None
    is_baseline: bool = False
    is_subset: bool = False
    variant: str | None = None
    usd: float | None = None
    """What is known of the cost of its agent and its judges."""
    judges: list[str] = Field(default_factory=list)
    created_at: datetime

    @classmethod
    def of(cls, evaluation: Evaluation, scorecard: Scorecard | None) -> Self:
        return cls(
            suite=evaluation.suite,
            evaluation=evaluation.name,
            harness=evaluation.harness and str(evaluation.harness),
            cases=evaluation.cases,
            runs=evaluation.runs,
            status=cls._status(evaluation, scorecard),
            verdict=scorecard and scorecard.verdict,
            decision=scorecard.gate.decision if scorecard and scorecard.gate else None,
            is_subset=evaluation.subset is not None,
            variant=evaluation.variant,
            usd=scorecard.usage.known_usd if scorecard else None,
            judges=list(map(str, scorecard.judges)) if scorecard else [],
            created_at=evaluation.created_at,
        )

    @staticmethod
    def _status(evaluation: Evaluation, scorecard: Scorecard | None) -> Status:
        if scorecard is None or scorecard.runs != evaluation.runs:  # it has been taken further since
            return "unfinished"
        if scorecard.pending:
            return "pending"
        return "stopped_early" if scorecard.stopped_early else "complete"


class Finding(Record):
    """One line of `everdict doctor`."""

    subject: str
    ok: bool
    detail: str
