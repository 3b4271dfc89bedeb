"""What a case of a judged set carries: people's labels, and what the judged run did."""

from typing import Literal

from pydantic import Field

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Spec

Stance = Literal["yes", "no", "neither"]


class ItemLimits(Spec):
    """Lists that are longer, or under more levels of objects, give no items."""

    max_list: int = Field(default=100, ge=1)
    max_depth: int = Field(default=3, ge=0, le=100)


class Said(Spec):
    verdict: Literal["yes", "no", "neither"]
    reason: str


class Label(Spec):
    """What people said about one item, with their classes' weights as they were when the set was built."""

    key: str
    pointer: str | None = None
    rank: int | None = None
    yes: int = 0
    no: int = 0
    yes_weight: float
    total_weight: float
    reasons: list[Said] = Field(default_factory=list)
    grade: float | None = None
    """Its relevance, where golden labels are graded: the mean of its rows."""
    verdict: Literal["yes", "no", "neither"] | None = None
    """People's joint answer, where they answered on a scale or with a choice."""

    @property
    def share(self) -> float:
        return self.yes_weight / self.total_weight if self.total_weight else 0.0

    @property
    def gain(self) -> float:
        """What it adds to a ranking. Beside grades, a plain yes is a 1."""
        return self.share if self.grade is None else self.grade


class LabelledOutput(Spec):
    output: Json = None
    """None for golden labels, which have no run behind them."""
    items: list[Label]


class RecordedCall(Spec):
    name: str
    args: Json = None
    result: Json = None
    ok: bool = True


class Judged(Spec):
    subject: Literal["agent", "flow"] = "agent"
    limits: ItemLimits = ItemLimits.defaults()
    outputs: list[LabelledOutput] = Field(min_length=1)
    """The recorded output, then any later ones whose new items people have judged."""
    calls: list[RecordedCall] = Field(default_factory=list)
