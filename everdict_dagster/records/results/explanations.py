"""What a person needs beside a scorecard to understand its decision."""

from dataclasses import dataclass, field
from datetime import datetime

from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.scorecards import Scorecard


@dataclass(frozen=True)
class DecidingCase:
    case_id: str
    why: str
    runs: list[RunDetail]
    """The worst first. Empty if the evaluation lacks the case."""
    baseline_runs: list[RunDetail]
    """The best first."""


@dataclass(frozen=True)
class Explanation:
    evaluation: Evaluation
    baseline: Scorecard | None = None
    """None if it was compared with nothing, or with what the store does not hold."""
    changes: list[str] = field(default_factory=list)
    """From the baseline."""
    cases: list[DecidingCase] = field(default_factory=list)
    more_cases: int = 0
    site: str = ""
    """Where the site is, to link to."""
    began: dict[str, datetime] = field(default_factory=dict)
    """Of the suite's evaluations, by name."""
