"""What every kind of judge has."""

from typing import ClassVar, Literal

from pydantic import Field

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Spec
from everdict_dagster.records.base.versioned import Versioned
from everdict_dagster.records.data.scores import Direction


class Requirement(Spec):
    kind: Literal["final_answer", "tool_call", "artifact", "span", "dom", "screenshot"]
    name: Label | None = None
    role: Label | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.name, self.role)))


class JudgeBase(Versioned):
    """With no `version`, its digest serves as one."""

    requires: list[Requirement] = Field(default_factory=list)
    direction: Direction | None = None
    gives_verdict: ClassVar[bool | None] = True
    """None where only its scores can tell."""

    @property
    def identity(self) -> dict[str, Json]:
        """All but how its calls are sent."""
        return {key: value for key, value in self.to_json().items() if key != "batch"}

    def code_problems(self) -> list[str]:
        return []
