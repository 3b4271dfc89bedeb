"""Rubrics: what a model or an agent is asked to judge by."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.names import Version
from everdict_dagster.records.base.record import Label, Share, Spec, Text
from everdict_dagster.records.base.versioned import Versioned
from everdict_dagster.records.data.cases import require_distinct

BUNDLED = "everdict."
"""Starts the id of each bundled rubric, and of no other."""


class Criterion(Spec):
    id: Label
    description: Label
    weight: float = Field(default=1, gt=0, allow_inf_nan=False)
    pass_threshold: Share | None = None

    @property
    def is_milestone(self) -> bool:
        return self.id.startswith("milestone:")


class Prompted(Spec):
    """What a judge and a rubric can both say about the prompt. The judge's own wins."""

    criteria: list[Criterion] | None = Field(default=None, min_length=1)
    prompt_template: Label | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        require_distinct("criterion", (criterion.id for criterion in self.criteria or ()))
        if any(criterion.is_milestone for criterion in self.criteria or ()):
            raise ValueError("Criterion ids that start with `milestone:` are kept for the cases' milestones")
        if self.prompt_template and "{verdict_instruction}" not in self.prompt_template:
            raise ValueError("`promptTemplate` must hold {verdict_instruction}, which asks for the verdict's form")
        return self


class RubricSpec(Versioned, Prompted):
    version: Version
    text: Text | None = None
    is_bundled: ClassVar[bool] = False

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text or self.criteria or self.prompt_template):
            raise ValueError("A rubric needs `text`, `criteria` or `promptTemplate`")
        if self.id.startswith(BUNDLED) and not self.is_bundled:
            raise ValueError(f"Ids that start with `{BUNDLED}` are kept for the bundled rubrics")
        return self


class BundledRubric(RubricSpec):
    needs: list[str]
    """The evidence without which a run is unmeasured."""
    also: list[str]
    """What else is shown, if the run has it."""
    reading: Literal["verdict", "claims", "statements", "passages"] = "verdict"
    """What the model gives: one verdict, or a yes or no for each of these."""
    is_bundled = True
