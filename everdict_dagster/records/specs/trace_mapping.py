"""A suite's `traces`: where its spans keep what judges need."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Spec
from everdict_dagster.records.base.templates import SLOT

PATH_STEP = re.compile(r"([^.\[\]*$][^.\[\]*]*)|\[([0-9]+)\]")
_PATH = re.compile(rf"(?:{PATH_STEP.pattern})(?:\.[^.\[\]*]+|\[[0-9]+\])*")
_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?")
_BUILT_IN_SLOTS = re.compile(
    "task|input|context|rubric|criteria|dom|diff|expected|final_answer|finalAnswer|response|trace|screenshot"
    "|required_evidence|verdict_instruction"
)


class Selector(Spec):
    key: Label
    path: str | None = None
    pick: Literal["last", "first"] = "last"

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str | None) -> str | None:
        if path is not None and not _PATH.fullmatch(path):
            raise ValueError(f"A path looks like a.b[0].c, with no wildcard, negative index or `$`, not {path!r}")
        return path


def _listed(value: Json) -> Json:
    return value if isinstance(value, list) else [value]


def _selectors(value: Json) -> Json:
    return [{"key": entry} if isinstance(entry, str) else entry for entry in _listed(value)]


Keys = Annotated[list[Label], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Selectors = Annotated[
    list[Selector], BeforeValidator(_selectors, json_schema_input_type=str | Selector | list[str | Selector])
]


class TraceMapping(Spec):
    """Each list of attribute keys is tried before those of the conventions."""

    case_id: Keys = Field(default_factory=list)
    model: Keys = Field(default_factory=list)
    input_tokens: Keys = Field(default_factory=list)
    output_tokens: Keys = Field(default_factory=list)
    cost_usd: Keys = Field(default_factory=list)
    tool_name: Keys = Field(default_factory=list)
    tool_call_id: Keys = Field(default_factory=list)
    tool_args: Keys = Field(default_factory=list)
    tool_result: Keys = Field(default_factory=list)
    message_text: Keys = Field(default_factory=list)

    task: Selectors = Field(default_factory=list)
    final_answer: Selectors = Field(default_factory=list)
    dom: Selectors = Field(default_factory=list)
    screenshot: Selectors = Field(default_factory=list)
    evidence: dict[str, Selectors] = Field(default_factory=dict)

    artifact_hosts: Keys = Field(default_factory=list)
    """The only hosts that evidence is fetched from. Agents write traces, so a URL in one is not trusted."""
    artifact_base_url: str | None = None

    @field_validator("evidence")
    @classmethod
    def _check_slot_names(cls, slots: dict[str, Selectors]) -> dict[str, Selectors]:
        for name in slots:
            if _BUILT_IN_SLOTS.fullmatch(name):
                raise ValueError(f"The slot {name!r} is built in; choose another name")
            if not SLOT.fullmatch(f"{{{name}}}"):
                raise ValueError(f"A slot's name is a letter or _, then letters, digits, _ or -, not {name!r}")
        return slots

    @field_validator("artifact_hosts")
    @classmethod
    def _check_hosts(cls, hosts: list[str]) -> list[str]:
        for host in hosts:
            if not _HOST.fullmatch(host):
                raise ValueError(f"A host is a name or name:port, with no scheme, path or wildcard, not {host!r}")
        return [host.lower() for host in hosts]
