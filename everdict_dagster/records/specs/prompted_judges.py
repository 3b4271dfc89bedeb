"""The specs of the judges that put a prompt to a model or an agent."""

from typing import Literal, Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.record import Label, Share
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.specs.judge_base import JudgeBase
from everdict_dagster.records.specs.models import ModelBinding, Provider
from everdict_dagster.records.specs.rubrics import Prompted


class PromptedJudgeBase(JudgeBase, Prompted):
    rubric: str | Reference | None = None
    inputs: list[Literal["trace", "dom", "screenshot"]] = Field(default=["trace"], min_length=1)
    pass_threshold: Share | None = None
    max_evidence_chars: int = Field(default=24_000, ge=200)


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
