"""A case: one task of a dataset."""

import string
from collections import Counter
from collections.abc import Iterable
from typing import Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.json import Json, canonical, dump, fingerprint
from everdict_dagster.records.base.record import Label, Seconds, Spec, Text
from everdict_dagster.records.data.environments import Environment, Grader, NetworkPolicy, Resources
from everdict_dagster.records.data.labels import Judged

DEFAULT_TIMEOUT_SEC = 1800
CHOICE_LETTERS = string.ascii_uppercase


def require_distinct(what: str, ids: Iterable[str]) -> None:
    for name, count in Counter(ids).items():
        if count > 1:
            raise ValueError(f"The {what} {name!r} is given {count} times")


class Milestone(Spec):
    id: Label
    description: Text


class Case(Spec):
    id: Label
    task: Text
    messages: list[dict[str, Json]] = Field(default_factory=list)
    """The turns before `task`, as chat messages."""
    input: Json = None
    choices: list[Text] = Field(default_factory=list, max_length=len(CHOICE_LETTERS))
    """Shown lettered A, B, ... `expected` is then a letter, or the text of a choice."""
    expected: Text | None = None
    milestones: list[Milestone] = Field(default_factory=list)
    tags: list[Label] = Field(default_factory=list)
    metadata: dict[str, Json] = Field(default_factory=dict)
    timeout_sec: Seconds | None = None
    env: Environment | None = None
    graders: list[Grader] = Field(default_factory=list)
    image: Label | None = None
    resources: Resources | None = None
    network: NetworkPolicy | None = None
    fixtures: Json = None
    placement: Json = None
    judged: Judged | None = None

    @model_validator(mode="after")
    def _distinct_milestones(self) -> Self:
        if self.milestones:
            require_distinct("milestone id", (milestone.id for milestone in self.milestones))
        return self

    @property
    def conversation(self) -> list[dict[str, Json]]:
        """The earlier turns and then the task, ready for a chat API."""
        return [*self.messages, {"role": "user", "content": self.task}]


def case_digest(case: dict[str, Json]) -> str:
    """What makes a case, given as JSON, the same case in two evaluations. Tags and metadata do not."""
    rest = {
        key: case[key] for key in case.keys() - {"id", "task", "expected", "tags", "metadata", "timeoutSec", "judged"}
    }
    if "judged" in case:  # other labels give other scores for the same output
        rest["judged"] = fingerprint(dump(case["judged"]["outputs"]).encode())
    text = f"{case['task']}\x00{case.get('expected', '')}\x00".encode()
    return fingerprint(text + canonical(rest) if rest else text)
