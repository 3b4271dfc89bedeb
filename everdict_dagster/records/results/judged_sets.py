"""What is read off a judged set: the difference between two versions, and agents side by side."""

from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Interval, Record
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.data.labels import Label


class CaseChange(Record):
    case_id: str
    change: Literal["added", "removed", "changed"]
    fields: list[str] = Field(default_factory=list)
    """Those that changed, apart from its labels."""


class LabelChange(Record):
    case_id: str
    item: str
    change: Literal["added", "removed", "changed"]
    before: Label | None
    after: Label | None


class SetDiff(Record):
    before: DatasetRef
    after: DatasetRef
    cases: list[CaseChange]
    labels: list[LabelChange]


class SetFigure(Record):
    mean: float
    ci: Interval | None
    cases: int
    """Those that have it."""


class AgentRow(Record):
    suite: str
    evaluation: str
    harness: str | None
    ran_on: str | None
    """The dataset that its outputs were made over."""
    cases: int
    """Those of this version that it has a scored run of."""
    unscored: dict[str, int]
    """By the reason, the runs and cases that are in no figure."""
    metrics: dict[str, SetFigure]
    """By people's labels alone."""
    with_stand_in: dict[str, SetFigure] = Field(default_factory=dict)


class StandInLabel(Record):
    case_id: str
    item: Json
    passed: bool | None
    """None if the judge gave no verdict, so that the item stays unjudged."""
    reason: str | None


class StandIn(Record):
    judge: str
    labels: list[StandInLabel]


class AgentTable(Record):
    judged_set: DatasetRef
    k: int
    ranked_by: str
    agents: list[AgentRow]
    """Best first. Those with anything unscored come last."""
    stand_in: StandIn | None = None
