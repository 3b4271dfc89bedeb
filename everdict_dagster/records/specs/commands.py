"""The spec of a `command` harness."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.errors import suggest
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Seconds, Spec, Text
from everdict_dagster.records.data.cases import DEFAULT_TIMEOUT_SEC
from everdict_dagster.records.data.environments import Resources
from everdict_dagster.records.specs.models import SecretRef, VariableName
from everdict_dagster.records.specs.pointers import ReplyPointers
from everdict_dagster.records.specs.variants import Varied

SLOT = re.compile(r"\{\{([A-Za-z_][\w-]*)\}\}")
TASK_VARIABLE = "EVERDICT_TASK"
_WRAPPED_TASK = re.compile(r"""(?<!\S)(["'])\{\{task\}\}\1(?![^\s;|&)<>])""")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


class TraceSource(Spec):
    kind: Literal["none", "file", "otel", "mlflow", "langfuse", "langsmith", "phoenix"] = "none"
    path: Label = "everdict-trace.json"
    endpoint: str | None = None


class CommandHarnessSpec(ReplyPointers, Varied):
    varied_fields = ("model",)

    kind: Literal["command"]
    subject: Literal["agent", "flow"] = "agent"
    command: Label
    setup: list[Label] = Field(default_factory=list)
    env: dict[VariableName, Text | SecretRef] = Field(default_factory=dict)
    params: dict[str, Text] = Field(default_factory=dict)
    model: Label | None = None
    work_dir: Label = "work"
    image: Label | None = None
    resources: Resources = Resources.defaults()
    trace: TraceSource = TraceSource.defaults()
    network: bool | None = None
    """By default it has one only if it is given a secret, which would be of no use without."""
    runtime: Label | None = None
    timeout_sec: Seconds = DEFAULT_TIMEOUT_SEC
    live_screen: Json = None
    category: str | None = None

    @property
    def secrets(self) -> list[str]:
        return [value.secret_ref for value in self.env.values() if isinstance(value, SecretRef)]

    @property
    def template(self) -> str:
        return _WRAPPED_TASK.sub("{{task}}", self.command)

    @model_validator(mode="after")
    def _slots_are_safe(self) -> Self:
        known = {"task", "run_id", *self.params, *self.matrix, *(["model"] if self.model else [])}
        for name in self.matrix:
            if name in ("task", "run_id") or name not in SLOT.findall(self.command):
                raise ValueError(f"`matrix` has {name!r}, and `command` has no {{{{{name}}}}} for it to fill")
        for name in SLOT.findall(self.command):
            if name not in known:
                raise ValueError(f"Nothing fills {{{{{name}}}}} in `command`.{suggest(name, known)}")
        if any("{{task}}" in quoted for quoted in _QUOTED.findall(self.template)):
            raise ValueError(
                "{{task}} is quoted for you, and inside other quotes the task could run as code. "
                f"Take it out of them, or read the variable ${TASK_VARIABLE}"
            )
        return self
