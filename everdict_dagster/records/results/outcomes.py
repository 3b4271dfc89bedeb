"""An evaluation's results summed by case: all that a scorecard or a comparison is computed from."""

from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import Direction, JudgeRef

BASELINE_FORMAT = 1

Floats: TypeAlias = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda values: np.array([float(value) for value in values])),
    PlainSerializer(lambda array: [int(value) if value.is_integer() else value for value in array.tolist()]),
]


@dataclass(frozen=True)
class Tally:
    """One figure's sums for each case. Its mean is `total / weight`; weight 0 means not measured."""

    total: Floats
    weight: Floats

    @property
    def mean(self) -> float | None:
        return float(self.total.sum() / self.weight.sum()) if self.weight.any() else None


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

    @property
    def verdict(self) -> Tally:
        return Tally(self.passed, self.passed + self.failed)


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
        return self
