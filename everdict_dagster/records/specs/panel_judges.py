"""The specs of a judge of pairs, and of a jury."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.record import Label
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.specs.judge_base import JudgeBase
from everdict_dagster.records.specs.models import ModelBinding, Provider
from everdict_dagster.records.specs.prompted_judges import ModelJudgeSpec, PromptedJudgeBase
from everdict_dagster.records.specs.rubrics import BUNDLED

MOST_MEMBERS = 25


class PairwiseJudgeSpec(JudgeBase):
    """A model that says which of two runs of a case is better."""

    kind: Literal["pairwise"]
    model: ModelBinding
    provider: Provider = "anthropic"
    rubric: Label | Reference
    max_evidence_chars: int = Field(default=24_000, ge=200)
    gives_verdict: ClassVar[bool | None] = False

    @model_validator(mode="after")
    def _asks_which_is_better(self) -> Self:
        if self.direction not in (None, "higher_is_better"):
            raise ValueError("A pairwise judge has no `direction`. Let its rubric ask which run is better")
        if str(self.rubric).strip().startswith(BUNDLED):
            raise ValueError("A bundled rubric scores one run. Give a `rubric` that asks which of two is better")
        return self


class JuryJudgeSpec(PromptedJudgeBase):
    """Several models, or several samples of one, that decide by majority."""

    kind: Literal["jury"]
    models: list[ModelBinding] = Field(default_factory=list)
    model: ModelBinding | None = None
    """Short for `models` with one entry."""
    samples: int = Field(default=1, ge=1)
    """Of each model."""
    provider: Provider = "anthropic"

    @property
    def bindings(self) -> list[ModelBinding]:
        """One for each member. Every model comes once before any comes again."""
        return ([self.model] if self.model else self.models) * self.samples

    def member(self, binding: ModelBinding) -> ModelJudgeSpec:
        shared = {name: getattr(self, name) for name in self.model_fields_set if name in ModelJudgeSpec.model_fields}
        shared.update(kind="model", model=binding)
        return ModelJudgeSpec.model_construct(**shared)

    @model_validator(mode="after")
    def _is_a_jury(self) -> Self:
        if bool(self.model) == bool(self.models):
            raise ValueError("A jury needs either `models`, or one `model` with `samples`")
        if not 2 <= (size := (len(self.models) or 1) * self.samples) <= MOST_MEMBERS:
            raise ValueError(f"A jury has 2 to {MOST_MEMBERS} members, its `models` times its `samples`, not {size}")
        if not (self.rubric or self.criteria or self.prompt_template):
            raise ValueError("A jury needs a `rubric`, `criteria` or a `promptTemplate`")
        return self
