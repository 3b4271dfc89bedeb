"""What `judge align` tried, and what it proposes."""

from typing import Literal

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Interval, Record
from everdict_dagster.records.results.calibration import Split
from everdict_dagster.records.results.looks import Look
from everdict_dagster.records.results.spend import Spend

Outcome = Literal["better", "cheaper", "keep"]


class Tried(Record):
    """One candidate, on the runs of one split."""

    name: str
    threshold: float | None
    """If it was fitted, on train."""
    n: int
    unmeasured: int
    accuracy: float | None
    accuracy_ci: Interval | None
    kappa: float | None
    kappa_ci: Interval | None
    tpr: float | None
    tnr: float | None
    usd_per_run: float | None


class Alignment(Record):
    suite: str
    judge: str
    outcome: Outcome
    summary: str
    splits: dict[Split, int]
    """The runs in each that people passed or failed."""
    candidates: list[Tried]
    """On dev, where the choice was made. The judge as it stands is the first."""
    chosen: str
    best: str
    """The one with the best kappa on dev. If a cheaper one was chosen, this one was not tested."""
    gap: float
    """In kappa on dev, by which `best` leads `chosen`."""
    tested: bool
    """False if no candidate beat chance on dev. Then `before` has no runs, and no look was spent."""
    runs_backwards: bool
    """Whether the judge's values favour the runs that people fail."""
    before: Tried
    """The judge as it stands, on test."""
    after: Tried | None
    """The chosen one on the same runs of test, if it is another."""
    gain: float | None
    """In kappa, on test."""
    gain_ci: Interval | None
    spec: dict[str, Json] | None
    """The proposal, to commit. None if the outcome is `keep`, or if the judge has no spec that could hold it."""
    threshold: float | None
    """The proposal's fitted threshold."""
    notes: list[str]
    looks: list[Look]
    usage: Spend
