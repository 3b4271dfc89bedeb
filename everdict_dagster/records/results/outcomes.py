"""An evaluation's results summed by case: all that a scorecard or a comparison is computed from."""

from collections.abc import Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import Direction, JudgeRef

MEASURES = {"agent:usd": "usd", "agent:latency_ms": "duration_ms"}
"""What is measured of every agent, each with its column of the runs."""
BASELINE_FORMAT = 1

Floats = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda values: np.array([float(value) for value in values])),
    PlainSerializer(lambda array: [int(value) if value.is_integer() else value for value in array.tolist()]),
]


@dataclass(frozen=True)
class Tally:
    """One figure's sums for each case; weight 0 means not measured. This is where its mean is defined."""

    total: Floats
    weight: Floats
    trials: Floats | None = None
    """How many runs each sum is over. By default one."""
    is_pooled: bool = False
    """It is the ratio of the sums over all runs, as Kindgi defines those of judged sets."""

    @property
    def values(self) -> Floats:
        """NaN where it was not measured."""
        values: Floats = np.divide(
            self.total, self.weight, out=np.full(len(self.weight), np.nan), where=self.weight > 0
        )
        return values

    @property
    def trial_counts(self) -> Floats:
        return (self.weight > 0).astype(float) if self.trials is None else self.trials

    @property
    def case_weights(self) -> Floats:
        """A case counts as much as its scores weigh on average, however many trials it has."""
        return self.weight if self.is_pooled else self.weight / np.maximum(self.trial_counts, 1)

    @property
    def mean(self) -> float | None:
        weights = self.case_weights
        return float(np.nan_to_num(self.values) @ weights / weights.sum()) if weights.any() else None

    def of(self, cases: slice | list[int]) -> Tally:
        return Tally(self.total[cases], self.weight[cases], self.trial_counts[cases], self.is_pooled)


def verdict_tally(passed: Floats, failed: Floats, failure_weight: float | None) -> Tally:
    decided = passed + failed
    if failure_weight is None:
        return Tally(0 * decided, 0 * decided, 0 * decided)
    return Tally(passed, passed + failure_weight * failed, decided)


@dataclass(frozen=True)
class MetricOutcome:
    tally: Tally
    direction: Direction
    count: int
    unmeasured: int = 0
    passed: int = 0
    failed: int = 0
    lowest: float | None = None
    highest: float | None = None
    binary: bool = False
    """Every value is 0 or 1."""
    unbounded: bool = False
    labels: dict[str, int] = field(default_factory=dict)
    pass_rate: float | None = None
    varying: int = 0
    """The cases whose trials differ in it."""


@dataclass(frozen=True)
class Verdicts:
    """Counts of runs for each case."""

    runs: Floats
    passed: Floats
    failed: Floats


@dataclass(frozen=True)
class Outcomes:
    """All arrays are in the order of `case_ids`."""

    evaluation: Evaluation
    judges: list[JudgeRef]
    voters: list[JudgeRef]
    case_ids: list[str]
    case_digests: list[str]
    runs: Floats
    passed: Floats
    failed: Floats
    metrics: dict[str, MetricOutcome]
    measures: dict[str, MetricOutcome] = field(default_factory=dict)
    """The agent's own cost and time, over the runs that completed."""
    tags: dict[str, list[int]] = field(default_factory=dict)
    """Each tag's cases, by position."""
    tagged_trials: Annotated[dict[str, Verdicts], Field(exclude=True)] = field(default_factory=dict)
    """For a tag that only some trials of a case have: those trials, in the order of its cases. For slices only."""
    unsettled: Annotated[dict[str, list[str]], Field(exclude=True)] = field(default_factory=dict)
    """By a judge's metric, the ids of the cases that it will try again. For comparisons only."""
    crashed: int = 0
    """Runs that the agent failed."""
    spoiled: int = 0
    """Runs that the infrastructure or a provider did."""
    silent: list[JudgeRef] = field(default_factory=list)
    """The judges that measured nothing."""
    failure_weight: float | None = 1.0
    """A failure needs one voter and a pass all, so where voters are unmeasured, too many of the decided runs are
    failures. This weight makes up for that. It is None if nothing shows how the undecided runs would have gone."""

    @cached_property
    def verdict(self) -> Tally:
        return verdict_tally(self.passed, self.failed, self.failure_weight)

    @property
    def why_unfit(self) -> str | None:
        """Why nothing can be decided on it, or against it."""
        runs = self.evaluation.runs
        if 2 * (lost := self.crashed + self.spoiled) > runs:
            what = "failed" if self.crashed > self.spoiled else "could not be run"
            return f"The agent {what} in {lost:,} of {runs:,} runs."
        needed = (
            self.silent if len(self.silent) == len(self.judges) else [one for one in self.silent if one in self.voters]
        )
        return f"Nothing was measured by {', '.join(judge.id for judge in needed)}." if needed else None


class BaselineFile(Record):
    format: Literal[1] = 1
    outcomes: Outcomes

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        whole = self.outcomes
        tallies = [metric.tally for metric in (whole.metrics | whole.measures).values()]
        columns: list[Sized] = [
            whole.case_digests,
            whole.runs,
            whole.passed,
            whole.failed,
            *(tally.total for tally in tallies),
        ]
        if any(len(column) != len(whole.case_ids) for column in (*columns, *(tally.weight for tally in tallies))):
            raise ValueError("its lists differ in length")
        for metrics in (whole.metrics, whole.measures):
            metrics |= {name: _with_trials(name, metric, whole) for name, metric in metrics.items()}
        return self


def _with_trials(name: str, metric: MetricOutcome, whole: Outcomes) -> MetricOutcome:
    """The first release did not write them. They are the weights, unless its scores had weights of their own."""
    if (tally := metric.tally).trials is not None:
        return metric
    trials = tally.weight if tally.weight.sum() == metric.count else whole.runs * (tally.weight > 0)
    is_pooled = any(judge.is_pooled and f"{name}:".startswith(f"{judge.metric}:") for judge in whole.judges)
    return replace(metric, tally=replace(tally, trials=trials, is_pooled=is_pooled))
