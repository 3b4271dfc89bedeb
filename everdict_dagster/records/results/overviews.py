"""Evaluations at a glance."""

from dataclasses import dataclass

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.scorecards import Listing, Scorecard


class SuiteOverview(Record):
    suite: str
    description: str | None
    evaluations: int
    recent: list[Listing]
    """Oldest first."""
    latest: Scorecard | None
    """Of the newest evaluation that is finished and took every case, or failing that of the newest finished."""

    @property
    def is_red(self) -> bool:
        return bool(self.latest and self.latest.gate and self.latest.gate.is_red)


@dataclass(frozen=True)
class EvaluationOverview:
    listing: Listing
    card: Scorecard
    comparison: Comparison | None
    """Its gate, or one that was asked for or is only there to look at."""
    baseline: str | None
    """The stored evaluation whose runs stand beside its own."""
    changes: list[str]
    others: list[str]
    """The suite's finished evaluations, newest first."""


class CaseAcross(Record):
    case_id: str
    task: str
    results: list[tuple[int, int, int] | None]
    """For each evaluation, the runs that passed, that failed, and all of them."""


class SideBySide(Record):
    suite: str
    scorecards: list[Scorecard]
    differing: int
    total: int
    offset: int
    cases: list[CaseAcross]
    """Those on which the evaluations differ most come first."""
