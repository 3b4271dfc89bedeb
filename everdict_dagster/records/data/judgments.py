"""People's judgments, and the classes that weigh them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Record, Spec
from everdict_dagster.records.data.labels import Stance

Verdict = Literal["yes", "no"]

"""`neither` is a tie, or a label of a form that passes and fails nothing."""
Subject = Literal["agent", "flow"]

WHOLE_KEYS: dict[Subject, str] = {"agent": "answer", "flow": "output"}
"""The key of the item that is the whole output."""
MAX_REASON_UNITS = 4000
LONGEST_NAME = 1000


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It must not be blank")
    return text.strip()


def _short_enough(reason: str) -> str:
    if len(reason.encode("utf-16-le")) // 2 > MAX_REASON_UNITS:
        raise ValueError(f"A reason may have {MAX_REASON_UNITS:,} characters")
    return reason.strip()


Name = Annotated[str, Field(max_length=LONGEST_NAME), AfterValidator(_not_blank)]
Weight = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Place = Annotated[int, Field(ge=0, le=2**31)]


class Principal(Record):
    kind: Literal["user", "service"]
    id: str


class Item(Spec):
    key: Name
    pointer: str | None = Field(default=None, max_length=1000)
    rank: Place | None = None


class Remarks(Spec):
    """What goes with an answer."""

    reason: Annotated[str, AfterValidator(_short_enough)] | None = None
    modes: list[Annotated[Name, Field(max_length=100)]] = Field(default_factory=list, max_length=50)
    """The failure modes that the person marks."""
    participant_id: Name | None = None


class NewJudgment(Remarks):
    """Names its run by `runId`, or by suite, evaluation, case and trial. It cannot say who is judging."""

    run_id: Name | None = None
    suite: Name | None = None
    evaluation: Name | None = None
    case_id: Name | None = None
    trial: Place | None = None
    item: Item | None = None
    """Default: the whole output."""
    verdict: Verdict | None = None
    """Or else `value` or `label`, in the suite's form."""
    value: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """On the suite's scale."""
    label: Label | None = None
    """One of the suite's choices, or any other answer as it was typed."""
    judge_class_id: Name | None = None
    """A class's id or name."""
    settles: bool = False
    """It ends a dispute: it alone counts, and the other opinions stay on record."""
    teaches: bool = False
    """The run was picked for what it would teach, so this stays out of the corrected pass rate."""

    @model_validator(mode="after")
    def _names_a_run(self) -> Self:
        if not (self.run_id or (self.suite and self.evaluation and self.case_id)):
            raise ValueError("Give `runId`, or `suite`, `evaluation` and `caseId`")
        if (self.verdict, self.value, self.label) == (None, None, None):
            raise ValueError("The key 'verdict' is missing. For a scale give `value`, and for choices `label`")
        if [self.verdict, self.value, self.label].count(None) != 2:
            raise ValueError("Give only one of `verdict`, `value` and `label`")
        return self


class Judgment(Record):
    id: str
    suite: str
    evaluation: str
    case_id: str
    trial: int
    run_id: str
    subject: Subject
    harness_id: str | None
    harness_version: str | None
    item: Item
    item_value: Json
    verdict: Stance
    value: float | None = None
    """On the suite's scale, or the value of the choice."""
    label: str | None = None
    """The choice."""
    grade: float | None = None
    """Where the value stood, from 0 to 1, in the form as it then was."""
    modes: list[str] = Field(default_factory=list)
    """The failure modes that the person marked."""
    reason: str | None
    judge_class_id: str | None
    asserted_by: Principal
    participant_id: str | None
    created_at: datetime
    settles: bool = False
    teaches: bool = False
    supersedes: str | None = None
    superseded_by: str | None = None
    unregistered_at: datetime | None = None
    """When it was superseded or removed."""

    @property
    def is_of_whole(self) -> bool:
        return self.item.key in WHOLE_KEYS.values()

    @property
    def share(self) -> float | None:
        """How good the person found it, from 0 to 1. None for a choice that has no value."""
        return {"yes": 1.0, "no": 0.0}.get(self.verdict) if self.grade is None else self.grade

    @property
    def answer(self) -> str:
        """As the person gave it."""
        return self.label or (self.verdict if self.value is None else f"{self.value:g}")

    @property
    def person(self) -> str:
        return self.participant_id or self.asserted_by.id


class RunCopy(Record):
    """The judged run, as it was when it was first judged. It outlives its evaluation."""

    case: dict[str, Json]
    output: Json
    trace: list[dict[str, Json]]


class JudgmentWithCopy(Judgment):
    run: RunCopy


class JudgmentFilter(Spec):
    suite: str | None = None
    evaluation: str | None = None
    case_id: str | None = None
    run_id: str | None = None
    harness_id: str | None = None
    harness_version: str | None = None
    verdict: Stance | None = None
    judge_class_id: str | None = None
    participant_id: str | None = None
    principal_id: str | None = None
    history: bool = False
    """With those that were superseded or removed."""

    @model_validator(mode="after")
    def _version_of_what(self) -> Self:
        if self.harness_version and not self.harness_id:
            raise ValueError("Filtering by `harnessVersion` needs `harnessId`")
        return self


class JudgmentPage(Record):
    data: list[Judgment]
    has_more: bool
    next_cursor: str | None


class Recording(Record):
    """What recording or importing did."""

    judgments: list[Judgment]
    """One for each that was given: new, or the equal one that was already there."""
    added: int
    unchanged: int
    superseded: list[Judgment]
    blank: int = 0


class FailureMode(Record):
    mode: str
    runs: int
    """That anyone has marked with it."""
    judged_runs: int
    marks: int
    examples: list[str]
    """Each as EVALUATION/CASE."""


class NewJudgeClass(Spec):
    """It applies to the workspace, to a suite, or to one harness in a suite."""

    name: Annotated[Name, Field(max_length=100)]
    weight: Weight
    description: str | None = Field(default=None, max_length=4000)
    suite: Name | None = None
    harness_id: Name | None = None

    @model_validator(mode="after")
    def _scoped(self) -> Self:
        if self.harness_id and not self.suite:
            raise ValueError("A class for one harness needs its `suite`")
        return self


class JudgeClass(Record):
    id: str
    name: str
    weight: float
    description: str | None
    suite: str | None
    harness_id: str | None
    retired: bool = False

    def covers(self, suite: str, harness_id: str | None) -> bool:
        return self.suite in (None, suite) and self.harness_id in (None, harness_id)
