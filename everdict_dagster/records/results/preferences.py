"""Which of two evaluations a pairwise judge prefers."""

from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.record import Interval, Record

Winner = Literal["A", "B", "tie"]
Outcome = Literal["win", "tie", "loss", "unmeasured"]


class Pair(Record):
    """A run of the baseline and one of the candidate. The outcome is the candidate's."""

    case_id: str
    trial: int
    run_id: str
    baseline_trial: int
    baseline_run_id: str
    outcome: Outcome = "unmeasured"
    basis: Literal["judge", "equal", "crash"] = "judge"
    winner: Winner | None = None
    """As the model said it, with the baseline shown as A and the candidate as B."""
    reason: str | None = None
    swapped_winner: Winner | None = None
    """As the model said it, with the candidate shown as A and the baseline as B."""
    swapped_reason: str | None = None
    problem: str | None = None
    """Why it is unmeasured."""
    settled: bool = False
    """Asking again would not change it."""

    @property
    def run_ids(self) -> tuple[str, str]:
        return self.baseline_run_id, self.run_id

    def reversed(self) -> Pair:
        """The same two replies, with the baseline as the candidate."""
        return self.replace(
            trial=self.baseline_trial,
            run_id=self.baseline_run_id,
            baseline_trial=self.trial,
            baseline_run_id=self.run_id,
            outcome={"win": "loss", "loss": "win"}.get(self.outcome, self.outcome),
            winner=self.swapped_winner,
            reason=self.swapped_reason,
            swapped_winner=self.winner,
            swapped_reason=self.reason,
        )

    @property
    def why_lost(self) -> str:
        return "It crashed, and the baseline's run did not." if self.basis == "crash" else self.reason or ""


class Preference(Record):
    """For the candidate. Wins, ties, losses and unmeasured count pairs."""

    judge: str
    judge_digest: str
    wins: int
    ties: int
    losses: int
    unmeasured: int
    cases: int
    """Those with a measured pair: the units of the rate, its interval and its test."""
    win_rate: float | None = None
    """A tie is half a win, so 0.5 is even."""
    ci: Interval | None = None
    p_value: float | None = None
    reading: Literal["improved", "regressed", "within_noise", "unmeasured"] = "unmeasured"
    changed: int = 0
    """Cases that were left out, since their task or expected answer differs between the two."""
    absent: int = 0
    """Cases of the baseline that the candidate should have, and lacks."""
    equal: int = 0
    crashed: int = 0
    judged: int = 0
    """Pairs with a winner in both orders."""
    agreement: float | None = None
    """The share of those in which the two orders say the same."""
    agreement_ci: Interval | None = None
    position_bias: float | None = None
    """Over their replies, the share for the run shown first less the share for the one shown second."""
    position_bias_ci: Interval | None = None
    calls: int = 0
    usd: float | None = None
    problem: str | None = None
    """Why the first unmeasured pair is."""
    first_losses: list[Pair] = Field(default_factory=list)
    pairs: list[Pair] = Field(default_factory=list)
    """A scorecard leaves them to the view `preferences`."""
