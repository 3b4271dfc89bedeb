"""How far a judge agrees with people, and a pass rate corrected for where it does not."""

from everdict_dagster.records.base.record import Interval, Record


class Confusion(Record):
    both_pass: int
    only_judge_passes: int
    only_people_pass: int
    both_fail: int


class Disagreement(Record):
    evaluation: str
    case_id: str
    trial: int
    run_id: str
    judge_passed: bool
    judge_reason: str | None
    people_reasons: list[str]


class Agreement(Record):
    judge: str
    n: int
    """Runs with a pass or fail from the judge and a majority among people."""
    unmeasured: int
    accuracy: float | None
    accuracy_ci: Interval | None
    kappa: float | None
    kappa_ci: Interval | None
    confusion: Confusion
    disagreements: list[Disagreement]
    accuracy_delta: float | None = None
    """Against the first judge, on the runs that both scored."""
    p_value: float | None = None


class AmongPeople(Record):
    runs: int
    """Those that two or more people judged."""
    agreement: float | None
    agreement_ci: Interval | None
    alpha: float | None
    """Krippendorff's."""


class Calibration(Agreement):
    suite: str
    ties: int
    people: AmongPeople
    others: list[Agreement]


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
