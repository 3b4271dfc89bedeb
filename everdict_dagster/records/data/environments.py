"""Where a case is run, and the graders that it declares. Both keep Everdict's wire form."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from everdict_dagster.records.base.errors import suggest
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Seconds, Spec, Text
from everdict_dagster.records.data import builtins
from everdict_dagster.records.data.builtins import Pattern
from everdict_dagster.records.data.scores import Direction


def _stays_inside(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or path.startswith("/") or "\0" in path or {"..", ".git"} & set(parts):
        raise ValueError(f"{path!r} must be a relative path, without `..` or `.git`")
    return path


Files = dict[Annotated[str, AfterValidator(_stays_inside)], Text]


class RepoSource(Spec):
    files: Files | None = None
    git: Label | None = None
    ref: Label | None = None
    connection_id: Label | None = None
    path: Label | None = None
    """A repository that is already in the image."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.files, self.git, self.path].count(None) != 2:
            raise ValueError("A repo's source is one of `files`, `git` and `path`")
        return self


class Environment(Spec):
    kind: Literal["prompt", "repo", "browser", "os-use"]
    context: Text | None = None
    source: RepoSource | None = None
    setup: list[Label] = Field(default_factory=list)
    start_url: str | None = None
    display: str | None = None
    screenshot_cmd: str | None = None
    screenshot_path: str | None = None

    @model_validator(mode="after")
    def _repo_has_source(self) -> Self:
        if self.kind == "repo" and self.source is None:
            raise ValueError("A repo environment needs a `source`")
        return self


class Resources(Spec):
    cpu: int | None = Field(default=None, gt=0)
    memory_mb: int | None = Field(default=None, gt=0)
    gpu: int | None = Field(default=None, gt=0)


class NetworkPolicy(Spec):
    mode: Literal["public", "none", "allowlist"]
    allowed_hosts: list[Label] = Field(default_factory=list)


class InBox(Spec):
    """A grader that runs a command in the run's box, before that closes."""

    cmd: Label
    cwd: Label | None = None
    timeout_sec: Seconds = 1800
    id: Label | None = None
    metric: Label | None = None


class TestsPass(InBox):
    timeout_sec: Seconds = 600


class CommandCheck(InBox):
    apply_patch: Label | None = None
    pass_pattern: Pattern | None = None


class ScriptScore(InBox):
    score_pattern: Pattern = r"SCORE=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    pass_threshold: float = 0.6


class Script(InBox):
    cmd: str = ""
    language: Literal["python", "node"]
    code: Label | None = None
    entrypoint: Label | None = None
    context_path: Label | None = None

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        if not (self.code or self.entrypoint):
            raise ValueError("A script needs `code` or `entrypoint`")
        return self


class RewardFile(InBox):
    cmd: str = ""
    files: Files = Field(default_factory=dict)
    tests_dir: Label = "/tests"
    reward_dir: Label = "/logs/verifier"
    env: dict[str, Text] = Field(default_factory=dict)
    timeout_sec: Seconds = 600
    pass_threshold: float = 1


class TextMetric(Spec):
    pattern: Pattern
    metric: Label
    id: Label | None = None


class DomContains(Spec):
    text: Label


class UrlMatches(Spec):
    pattern: Pattern


class InlineJudge(Spec):
    id: Label = "judge"
    rubric: Text | None = None
    criteria: list[Json] | None = None
    prompt_template: Label | None = None
    use_screenshot: bool = False


GRADERS: dict[str, tuple[type[Spec] | None, str]] = {
    "tests-pass": (TestsPass, "tests_pass"),
    "command": (CommandCheck, "command"),
    "script-score": (ScriptScore, "score"),
    "script": (Script, "script"),
    "reward-file": (RewardFile, "tests_pass"),
    "text-metric": (TextMetric, "text-metric"),
    "dom-contains": (DomContains, "dom_contains"),
    "url-matches": (UrlMatches, "url_matches"),
    "judge": (InlineJudge, "judge"),
    "answer-match": (builtins.AnswerMatch, "answer_match"),
    "steps": (builtins.Ceiling, "tool_calls"),
    "cost": (builtins.Ceiling, "usd"),
    "latency": (builtins.Ceiling, "span"),
    "swe-bench": (None, "resolved"),
    "store-state": (None, "store-state"),
}
"""Each grader's config and its metric. Those with no config class load, and are visibly not measured."""


class Grader(Spec):
    id: str
    config: dict[str, Json] = Field(default_factory=dict, validate_default=True)
    authority: str | None = None
    direction: Direction | None = None
    metrics: list[dict[str, Json]] = Field(default_factory=list)

    @field_validator("id")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in GRADERS:
            raise ValueError(f"There is no grader {name!r}.{suggest(name, GRADERS)}")
        return name

    @field_validator("config")
    @classmethod
    def _fits(cls, config: dict[str, Json], info: ValidationInfo) -> dict[str, Json]:
        kind = GRADERS[info.data["id"]][0] if "id" in info.data else None
        return kind.model_validate(config, context=info.context).to_json() if kind else config

    @property
    def settings(self) -> Spec | None:
        kind = GRADERS[self.id][0]
        return kind.model_validate(self.config) if kind else None

    @property
    def metric(self) -> str:
        return str(self.config.get("metric") or GRADERS[self.id][1])

    @property
    def directions(self) -> dict[str, Direction]:
        counts = GRADERS[self.id][0] is builtins.Ceiling
        declared = {self.metric: self.direction or "lower_is_better"} if self.direction or counts else {}
        further = {
            one["id"]: one["direction"]
            for one in self.metrics
            if "id" in one and one.get("direction") == "lower_is_better"
        }
        return declared | further
