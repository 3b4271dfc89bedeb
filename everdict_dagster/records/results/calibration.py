"""How far a judge agrees with people, and a pass rate corrected for where it does not."""

from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.record import Interval, Record
from everdict_dagster.records.results.looks import Look
from everdict_dagster.records.results.spend import Spend

Split = Literal["train", "dev", "test"]


class Confusion(Record):
    both_pass: int
    only_judge_passes: int
    only_people_pass: int
    both_fail: int


class LabelCount(Record):
    judge: str
    people: str
    runs: int


class Disagreement(Record):
    evaluation: str
    case_id: str
    trial: int
    run_id: str
    split: Split
    task: str | None
    output: str | None
    judge_said: str
    judge_passed: bool | None
    judge_value: float | None
    judge_reason: str | None
    people_said: str
    people_value: float | None
    people_reasons: list[str]


class SameRuns(Record):
    """A judge and the first one, on the runs that both scored."""

    n: int
    first_accuracy: float
    accuracy: float
    p_value: float
    first_kappa: float | None
    kappa: float | None
    kappa_delta: float | None
    kappa_delta_ci: Interval | None


class Figures(Record):
    n: int
    """Runs with a pass, a fail or a choice from the judge, and a majority among people."""
    accuracy: float | None
    accuracy_ci: Interval | None
    kappa: float | None
    kappa_ci: Interval | None
    tpr: float | None
    """The share that it passes of what people pass."""
    tpr_ci: Interval | None
    tnr: float | None
    """The share that it fails of what people fail."""
    tnr_ci: Interval | None
    always_yes: float | None
    """The accuracy of a judge that passes everything."""
    ranked: int
    """Runs with a value from both, on which the next three are counted."""
    spearman: float | None
    kendall: float | None
    weighted_kappa: float | None
    """Quadratic. Only for a judge on people's scale."""


class _Named(Record):
    judge: str


class Agreement(Figures, _Named):
    unmeasured: int
    always_commonest: float | None
    """The accuracy of always giving people's commonest answer."""
    threshold: float | None
    """The cut that was applied, where the scores' own verdicts were not."""
    confusion: Confusion
    labels: list[LabelCount]
    """The confusion among the suite's choices, for a judge that names one."""
    disagreements: list[Disagreement]
    same_runs: SameRuns | None = None
    accuracy_delta: float | None = None
    """Against the first judge, on the runs that both scored."""
    p_value: float | None = None


class SliceAgreement(Figures):
    value: str | None


class PersonAgreement(Record):
    person: str
    labelled: int
    n: int
    """Of those, the runs that the judge scored, on which `accuracy` and `kappa` are counted."""
    accuracy: float | None
    kappa: float | None
    shared: int
    """The runs on which the other people have a majority."""
    with_others: float | None


class PeoplePair(Record):
    first: str
    second: str
    runs: int
    kappa: float | None
    weighted_kappa: float | None


class AmongPeople(Record):
    runs: int
    """Those that two or more people judged."""
    agreement: float | None
    agreement_ci: Interval | None
    alpha: float | None
    """Krippendorff's."""
    pairs: list[PeoplePair] = Field(default_factory=list)
    majorities: dict[str, int] = Field(default_factory=dict)
    """The runs of each answer."""


class Calibration(Agreement):
    suite: str
    split: Split | None
    splits: dict[Split, int]
    """The labelled runs in each."""
    ties: int
    people: AmongPeople
    persons: list[PersonAgreement]
    by: str | None
    slices: list[SliceAgreement]
    others: list[Agreement]
    notes: list[str]
    looks: list[Look]
    usage: Spend
