"""The specs of the judges that put a prompt to a model or an agent."""

import re
from typing import Literal, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from everdict_dagster.records.base.record import Label
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.data.cases import require_distinct
from everdict_dagster.records.specs.judge_base import JudgeBase
from everdict_dagster.records.specs.models import ModelBinding, Provider
from everdict_dagster.records.specs.rubrics import BUNDLED, Prompted


class PromptedJudgeBase(JudgeBase, Prompted):
    rubric: str | Reference | None = None
    inputs: list[Literal["trace", "dom", "screenshot"]] = Field(default=["trace"], min_length=1)
    pass_threshold: FiniteFloat | None = None
    """From 0 to 1, or on the judge's scale."""
    max_evidence_chars: int = Field(default=24_000, ge=200)
    scale: tuple[FiniteFloat, FiniteFloat] | None = None
    """The lowest and the highest score. Such a judge votes only with a `passThreshold`."""
    choices: dict[Label, FiniteFloat] | None = Field(default=None, min_length=2)
    """The labels that the model chooses among, each with its value."""

    @field_validator("rubric")
    @classmethod
    def _bundled_by_name(cls, rubric: str | Reference | None) -> str | Reference | None:
        """As a rubric's whole text, such a name would get verdicts that mean nothing."""
        if isinstance(rubric, str) and re.fullmatch(rf"{re.escape(BUNDLED)}\S+", rubric.strip().lower()):
            return Reference.model_validate(rubric.strip().lower())
        return rubric

    @model_validator(mode="after")
    def _leaves_a_bundled_rubric_whole(self) -> Self:
        if isinstance(self.rubric, Reference) and self.rubric.id.startswith(BUNDLED):
            given = self.to_json()
            for key in ("scale", "choices", "criteria", "promptTemplate", "inputs"):
                if key in given:
                    raise ValueError(
                        f"{self.rubric.id} has its own prompt and scores from 0 to 1, so it takes no `{key}`"
                    )
            if self.direction == "lower_is_better":
                raise ValueError(f"With {self.rubric.id}, a higher score is always the better one")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        if self.choices:
            return min(self.choices.values()), max(self.choices.values())
        return self.scale or (0, 1)

    @property
    def threshold(self) -> float | None:
        """Choices from 0 to 1 divide at a half, as a plain score does. No other scale has a natural pass mark."""
        low, high = self.bounds
        if self.pass_threshold is None and self.choices and 0 <= low < 0.5 < high <= 1:
            return 0.5
        return self.pass_threshold

    @model_validator(mode="after")
    def _has_a_usable_scale(self) -> Self:
        if self.scale and self.choices:
            raise ValueError("Give `scale` or `choices`, not both")
        require_distinct("choice", (label.strip().casefold() for label in self.choices or ()))
        low, high = self.bounds
        if low >= high:
            raise ValueError("`scale` is [lowest, highest]" if self.scale else "The `choices` all have the same value")
        if self.pass_threshold is not None and not low <= self.pass_threshold <= high:
            hint = "" if self.scale or self.choices else ". For other scores, give the judge a `scale`"
            raise ValueError(f"`passThreshold` must be from {low:g} to {high:g}, not {self.pass_threshold:g}{hint}")
        return self


class ModelJudgeSpec(PromptedJudgeBase):
    kind: Literal["model"]
    model: ModelBinding
    provider: Provider = "anthropic"
    batch: bool = False
    """Ask through the provider's batch API. It is no part of the version."""

    @model_validator(mode="after")
    def _has_a_question(self) -> Self:
        if not (self.rubric or self.criteria or self.prompt_template):
            raise ValueError("A model judge needs a `rubric`, `criteria` or a `promptTemplate`")
        return self


class HarnessJudgeSpec(PromptedJudgeBase):
    kind: Literal["harness"]
    harness: Reference
    runtime: Label | None = None
