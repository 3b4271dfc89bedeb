"""A case: one task of a dataset."""

import string
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from operator import itemgetter
from typing import Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.json import Json, as_text, canonical, dump_bytes, fingerprint, is_scalar
from everdict_dagster.records.base.record import Label, Seconds, Spec, Text
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.environments import Environment, Grader, NetworkPolicy, Resources
from everdict_dagster.records.data.images import user_turn
from everdict_dagster.records.data.labels import Judged

DEFAULT_TIMEOUT_SEC = 1800
CHOICE_LETTERS = string.ascii_uppercase
TASK_COLUMNS = ("task", "question", "prompt", "query", "instruction", "problem")
EXPECTED_COLUMNS = (
    "expected",
    "expected_output",
    "expected_answer",
    "ideal",
    "target",
    "reference",
    "ground_truth",
    "answer",
)
_PLAIN_FIELDS = {"id", "task", "expected", "metadata"}
_DIGESTED_APART = {*_PLAIN_FIELDS, "tags", "timeoutSec", "judged"}


def require_distinct(what: str, ids: Iterable[str]) -> None:
    for name, count in Counter(ids).items():
        if count > 1:
            raise ValueError(f"The {what} {name!r} is given {count} times")


class Milestone(Spec):
    id: Label
    description: Text


class Case(Spec):
    """One task of a dataset. `expected` is its reference answer, and `metadata` has its further columns."""

    id: Label
    task: Text
    messages: list[dict[str, Json]] = Field(default_factory=list)
    """The turns before `task`, as chat messages."""
    input: Json = None
    choices: list[Text] = Field(default_factory=list, max_length=len(CHOICE_LETTERS))
    """Shown lettered A, B, ... `expected` is then a letter, or the text of a choice."""
    images: list[Label] = Field(default_factory=list)
    """Those that go with the task, as URLs. A `data:` URL holds the image itself."""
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

    @classmethod
    def unchecked(cls, given: dict[str, Json]) -> Self:
        """In a fifth of the time, of plain fields that are known to be valid.

        Such cases share their empty lists, so users' code must only ever get a copy of one.
        """
        case, blank = cls.__new__(cls), _blank_state()
        case.__setstate__(blank | {"__dict__": blank["__dict__"] | given, "__pydantic_fields_set__": set(given)})
        return case

    @property
    def is_plain(self) -> bool:
        """It has at most an expected answer and flat metadata, and so is the same as JSON and back."""
        if _further_fields(fields := self.__dict__) != _FURTHER_DEFAULTS:
            return False
        return not fields["metadata"] or all(map(is_scalar, fields["metadata"].values()))

    def to_json(self) -> dict[str, Json]:
        if not self.is_plain:
            return super().to_json()
        given: dict[str, Json] = {"id": self.id, "task": self.task}  # in a third of Pydantic's time
        if self.expected is not None:
            given["expected"] = self.expected
        if self.metadata:
            given["metadata"] = dict(self.metadata)
        return given

    @property
    def lettered_choices(self) -> str:
        return "\n".join(f"{letter}. {choice}" for letter, choice in zip(CHOICE_LETTERS, self.choices, strict=False))

    @property
    def question(self) -> str:
        """The task with its choices."""
        return f"{self.task}\n\n{self.lettered_choices}" if self.choices else self.task

    @property
    def further_input(self) -> str:
        """As text, what `input` holds that the task and the choices do not."""
        given = self.input
        if given is None or given in (self.task, decoded(self.task)):
            return ""
        if isinstance(given, dict):
            repeated = [self.task, self.choices] if self.choices else [self.task]
            given = {name: value for name, value in given.items() if value not in repeated}
        return "" if given == {} else as_text(given)

    @property
    def request(self) -> str:
        """All the text that the agent is asked: the task, the input and the choices."""
        return "\n\n".join(filter(None, (self.task, self.further_input, self.lettered_choices)))

    @property
    def conversation(self) -> list[dict[str, Json]]:
        """The earlier turns and then the request with its images, ready for a chat API."""
        return [*self.messages, user_turn(self.request, self.images)]

    @property
    def context(self) -> str | None:
        """The environment's, else the column of that name."""
        return (self.env.context if self.env else None) or self.columns({"context"}).get("context")

    def columns(self, keys: Collection[str]) -> dict[str, str]:
        """Those of these columns that it has, as text and by `column_key`. The expected answer is not among them."""
        return {key: "" if value is None else as_text(value) for key, value in self.column_values(keys).items()}

    def column_values(self, keys: Collection[str]) -> dict[str, Json]:
        given = self.input if isinstance(self.input, dict) else {}
        own = dict.fromkeys(TASK_COLUMNS, self.task) | {"id": self.id, "case_id": self.id, "tags": ", ".join(self.tags)}
        return {
            key: value
            for name, value in (*own.items(), *given.items(), *self.metadata.items())
            if (key := column_key(name)) in keys
        }


_DEFAULTS = vars(Case.defaults())
_further_fields = itemgetter(*(_DEFAULTS.keys() - _PLAIN_FIELDS))
_FURTHER_DEFAULTS = _further_fields(_DEFAULTS)


@cache
def _blank_state() -> dict[str, Json]:
    return Case(id="-", task="").__getstate__()


def case_digest(case: dict[str, Json]) -> str:
    """What makes a case, given as JSON, the same case in two evaluations. Tags and metadata do not."""
    text = f"{case['task']}\x00{case.get('expected', '')}\x00".encode()
    if _PLAIN_FIELDS.issuperset(case):
        return fingerprint(text)
    rest = {key: value for key, value in case.items() if key not in _DIGESTED_APART}
    if "judged" in case:  # other labels give other scores for the same output
        rest["judged"] = fingerprint(dump_bytes(case["judged"]["outputs"]))
    return fingerprint(text + canonical(rest) if rest else text)
