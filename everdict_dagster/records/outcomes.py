"""An evaluation's results summed by case: all that a scorecard or a comparison is computed from."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.scores import Direction, JudgeRef

Floats: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Tally:
    """One figure's sums for each case. Its mean is `total / weight`; weight 0 means not measured."""

    total: Floats
    weight: Floats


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
    tags: dict[str, list[int]] = field(default_factory=dict)
    """Each tag's cases, by position."""

    @property
    def verdict(self) -> Tally:
        return Tally(self.passed, self.passed + self.failed)
