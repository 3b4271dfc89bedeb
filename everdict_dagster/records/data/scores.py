"""Scores, and the execution of a judge that gave them."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.traces import Event, Usage

Reason = Literal[
    "grader_error",
    "grader_timeout",
    "missing_evidence",
    "missing_secret",
    "unsupported",
    "policy_skip",
    "contract_violation",
]
Direction = Literal["higher_is_better", "lower_is_better", "neutral"]
Vote = Literal["pass", "fail", "abstain", "unknown"]
Role = Literal["gated", "coverage", "retention"]
"""`gated`: a significant drop blocks, unasked. `retention`: the share of what people judged that is still there, whose
fall by more than `maxDrop` blocks. `coverage`: both; every case has it, so a case without it is missing."""

_VOTES: dict[bool | None, Vote] = {True: "pass", False: "fail", None: "abstain"}

OVERALL = "judge"
"""What a judge's own code calls its overall metric."""
RECORDED, GRADERS = "recorded", "graders"
REPLY_KEY = "reply-"
"""Starts the key of an exchange that any version of the judge can use: it names the question and who was asked."""
UNREADABLE = "unreadable"
"""The content type of an exchange that holds, in place of the reply, what was wrong with it."""


def judged_items_roles(overall: str) -> dict[str, Role]:
    return {f"{overall}:judgedCoverage": "coverage", f"{overall}:keptShare": "retention", f"{overall}:ndcgAtK": "gated"}


class JudgeRef(Record):
    """One exact judge, or one column of recorded scores."""

    id: str
    version: str
    digest: str
    kind: str
    gives_verdict: bool | None = None
    """Whether its overall score passes or fails runs; None where only its scores can tell."""
    direction: Direction = "higher_is_better"
    unbounded: bool = False
    """It counts something, so values that happen to be 0 and 1 are not a proportion."""
    is_scaled: bool = False
    """It scores on a scale of its own, of which the same is true."""

    directions: dict[str, Direction] = Field(default_factory=dict)
    """Of the metrics that differ from `direction`."""
    roles: dict[str, Role] = Field(default_factory=dict)
    """Of the metrics that a gate holds to more than any other."""
    is_pooled: bool = False
    """Its metrics are ratios of sums over all runs, and not means over cases."""

    @model_validator(mode="before")
    @classmethod
    def _roles_of_format_1(cls, stored: Any) -> Any:
        """It stored none. Then only `judged-items` was a built-in that neither gave verdicts nor counted."""
        traits = (
            [stored.get(key) for key in ("roles", "kind", "givesVerdict", "unbounded")] if type(stored) is dict else []
        )
        if traits == [None, "builtin", False, False]:
            return stored | {"roles": judged_items_roles(f"judge:{stored['id']}"), "isPooled": True}
        return stored

    @property
    def is_recorded(self) -> bool:
        """Its scores came with an import."""
        return self.kind == RECORDED

    @property
    def is_draft(self) -> bool:
        """It names no version, so its digest serves."""
        return self.version == self.digest[:12]

    @property
    def is_graders(self) -> bool:
        return self.kind == GRADERS

    @property
    def is_intrinsic(self) -> bool:
        """The evaluation's own runs or cases bring it, and not the suite's list of judges."""
        return self.kind in (RECORDED, GRADERS)

    def direction_of(self, metric: str) -> Direction:
        """A grader's metric may have been renamed to keep it apart from another."""
        declared = metric.removeprefix(f"{GRADERS}:").partition("#")[0]
        return self.directions.get(metric) or self.directions.get(declared, self.direction)

    @property
    def metric(self) -> str:
        """The overall metric."""
        return self.id if self.is_intrinsic else f"judge:{self.id}"

    def __str__(self) -> str:
        return f"{self.id}@{self.version}"


@dataclass(slots=True)
class Score:
    """One measurement of one run, as a judge's function may return it.

    Example:
        `Score(value=0.4, passed=False, detail="Two claims have no source.")`

    Attributes:
        metric: Its name among several. The overall one, which decides the run's verdict, needs none.
        value: A finite number. Left out, it is 1 or 0 by `passed`.
        passed: None leaves it to the judge's `passThreshold`, and without one it neither passes nor fails.
        label: A category, whose counts the scorecard shows.
        weight: Stored with it.
        detail: Why, in words.
        status: Whether it was measured. `Score.unmeasured` makes one that was not.
        reason: The kind of cause, for one that was not measured.
        retryable: Whether another try may measure it.
    """

    metric: str = OVERALL
    value: float | None = None
    passed: bool | None = None
    label: str | None = None
    weight: float | None = None
    detail: str | None = None
    status: Literal["measured", "unmeasured", "invalid"] = "measured"
    reason: Reason | None = None
    retryable: bool | None = None

    @classmethod
    def not_recorded(cls, metric: str) -> Self:
        return cls.unmeasured(metric, "missing_evidence", "No score was recorded.")

    @classmethod
    def unmeasured(cls, metric: str, reason: Reason, detail: str) -> Self:
        retryable = reason in ("grader_error", "grader_timeout", "missing_evidence")
        return cls(metric, status="unmeasured", reason=reason, detail=detail, retryable=retryable)

    @classmethod
    def invalid(cls, metric: str, detail: str) -> Self:
        return cls(metric, status="invalid", reason="contract_violation", detail=detail, retryable=False)


@dataclass(slots=True)
class ScoreRecord:
    """A score, with the run that it is of."""

    case_id: str
    trial: int
    run_id: str
    score: Score


@dataclass(slots=True)
class Exchange:
    """A call that a judge made, kept so that the same one is not paid for again."""

    key: str
    reply: str
    content_type: str
    usd: float | None


@dataclass(slots=True)
class Execution:
    """One judge's attempt at one run, with its own account. It is stored beside the trace, never in it."""

    scores: list[Score]
    raw: str | None = None
    stderr: str | None = None
    latency_ms: float | None = None
    model: str | None = None
    usage: Usage = field(default_factory=Usage)
    skipped: bool = False
    """The judge was not called, since something that it needs is absent."""
    tried_enough: bool = False
    """It failed after retries of its own, so the next try is left to the next run."""
    cut: list[str] = field(default_factory=list)
    """The evidence that was too long to show whole."""
    trace: list[Event] | None = None
    """A judging agent's own."""
    exchanges: list[Exchange] = field(default_factory=list)
    unreadable: list[Exchange] = field(default_factory=list)
    """They join `exchanges` if it is given up, so that no other version of the judge asks again either."""
    shown_key: str | None = None
    own_vote: Vote | None = None
    """For a judge that has no one overall metric."""
    reused: bool = False
    saved: Usage = field(default_factory=Usage)
    """The calls that were not made, because their results were there."""

    @staticmethod
    def cost_of(exchanges: list[Exchange]) -> Usage:
        total = Usage()
        for exchange in exchanges:
            total.add(Usage.of_call(0, 0, exchange.usd))
        return total

    def for_reuse(self) -> Execution:
        worth = Usage()
        worth.add(self.usage)
        worth.add(self.saved)
        replies = [exchange for exchange in self.exchanges if exchange.key.startswith(REPLY_KEY)]
        return Execution(
            self.scores,
            model=self.model,
            cut=self.cut,
            exchanges=replies,
            shown_key=self.shown_key,
            own_vote=self.own_vote,
            reused=True,
            saved=worth,
        )

    @property
    def is_paid_failure(self) -> bool:
        """It got replies and could make nothing of them. An outage is none."""
        # A judging agent may not tell its calls, and one that raised may have met an outage.
        was_answered = self.usage.calls > 0 if self.trace is None else bool(self.raw)
        return was_answered and self.retryable and not self.tried_enough

    @property
    def awaits_budget(self) -> bool:
        """Whether a budget that is used up may be why it failed."""
        return self.tried_enough or (self.skipped and self.scores[0].reason == "unsupported")

    def give_up(self) -> None:
        self.exchanges += self.unreadable
        for score in self.scores:
            if score.retryable:
                score.retryable = False
                score.detail = f"{score.detail}\nIt failed twice, and is not paid for again without --fresh."

    @property
    def measured(self) -> bool:
        for score in self.scores:  # noqa: SIM110 (it is asked several times of each, and a generator is slow to start)
            if score.status != "measured":
                return False
        return True

    @classmethod
    def skip(cls, judge: JudgeRef, reason: Reason, detail: str) -> Self:
        return cls([Score.unmeasured(judge.metric, reason, detail)], skipped=True)

    @property
    def retryable(self) -> bool:
        """Whether trying again at once may help. A stored run's evidence does not change."""
        return any(score.retryable and score.reason != "missing_evidence" for score in self.scores)

    @property
    def settled(self) -> bool:
        """Whether the work is done for good. A key or a runtime that was absent may be there next time."""
        awaits_setup = self.skipped and self.scores[0].reason in ("missing_secret", "unsupported")
        return not (self.retryable or awaits_setup)

    def vote(self, judge: JudgeRef) -> Vote:
        """Only the overall metric votes. Criteria and milestones explain."""
        if self.own_vote:
            return self.own_vote
        if judge.gives_verdict is False:
            return "abstain"
        metric = judge.metric
        if len(self.scores) == 1 and (only := self.scores[0]).metric == metric and only.status == "measured":
            return _VOTES[only.passed]  # the usual case
        overall = [score for score in self.scores if score.metric == metric]
        if any(score.passed is False for score in overall):
            return "fail"
        if any(score.status != "measured" for score in overall or self.scores):
            return "unknown"
        return "pass" if any(score.passed for score in overall) else "abstain"
