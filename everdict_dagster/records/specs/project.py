"""The project file: suites, runtimes, and the lists of specs."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from everdict_dagster.records.base.names import Identifier, Version, WorkspaceName, split_reference
from everdict_dagster.records.base.on_demand import OnDemand
from everdict_dagster.records.base.record import Label, Share, Spec
from everdict_dagster.records.base.versioned import Kind, Versioned
from everdict_dagster.records.data.cases import require_distinct
from everdict_dagster.records.data.labels import ItemLimits
from everdict_dagster.records.data.scores import Direction
from everdict_dagster.records.specs.datasets import DatasetSpec
from everdict_dagster.records.specs.harnesses import HarnessSpec
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.records.specs.models import Dollars, ModelBinding, ModelSpec, Provider
from everdict_dagster.records.specs.rubrics import RubricSpec
from everdict_dagster.records.specs.trace_mapping import TraceMapping

SITE_PORT = 8750

LISTS: dict[Kind, str] = {
    "dataset": "datasets",
    "harness": "harnesses",
    "judge": "judges",
    "model": "models",
    "rubric": "rubrics",
}


class BudgetSpec(Spec):
    usd: Dollars | None = None
    tokens: int | None = Field(default=None, ge=0)


class PreferenceSpec(Spec):
    judge: Label
    """A pairwise judge. If it prefers the baseline beyond noise, that blocks."""
    max_drop: float = Field(default=0.1, ge=0, le=0.5)
    """A win rate that is further than this under one half, though within noise, is inconclusive."""


class GateSpec(Spec):
    alpha: float = Field(default=0.05, gt=0, lt=1)
    max_drop: Share = 0.05
    max_missing_fraction: Share = 0.05
    max_regressions: int | None = Field(default=None, ge=0)
    critical: list[Label] = Field(default_factory=list)
    floors: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = Field(default_factory=dict)
    metrics: list[Label] = Field(default_factory=list)
    """Besides the verdict, the metrics whose significant worsening blocks."""
    max_trials: int = Field(default=4, ge=1, le=1000)
    """Of each case, under `trials: auto`."""
    stop_early: bool = False
    preference: PreferenceSpec | None = None


class ScheduleSpec(Spec):
    cron: str
    timezone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _five_fields(cls, cron: str) -> str:
        if len(cron.split()) != 5 and cron not in ("@hourly", "@daily", "@weekly", "@monthly"):
            raise ValueError(f"Expected five cron fields, such as '0 3 * * *', not {cron!r}")
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError) as cause:
            raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin") from cause
        return name


class CalibrationSpec(Spec):
    judges: list[Label] = Field(default_factory=list)
    min_kappa: float = Field(default=0.6, ge=-1, le=1)
    min_runs: int = Field(default=20, ge=1)


class JudgedSetSpec(Spec):
    id: Identifier
    version: Version | None = None
    suite: Label
    labels: Label | None = None
    evaluation: Label | None = None
    harness: Label | None = None
    classes: list[Label] = Field(default_factory=list)
    min_judgments: int = Field(default=1, ge=1)
    since: datetime | None = None
    until: datetime | None = None
    items: ItemLimits | None = None


class WatchSpec(Spec):
    path: Label
    """A folder, a glob, or an fsspec URL."""
    map: dict[str, Label] = Field(default_factory=dict)
    sample: float = Field(default=1, gt=0, le=1)
    """The share of the cases that is imported and judged."""


class UserSpec(Spec):
    """A model that plays the user after each case's task."""

    model: ModelBinding
    provider: Provider = "anthropic"
    instructions: Label
    """Who it is and what it wants. A slot such as {persona} is filled from the case's column."""
    max_turns: int = Field(default=8, ge=1, le=1000)
    """Of the agent."""


class SuiteSpec(Spec):
    id: Identifier
    description: str | None = None
    dataset: Label | None = None
    harnesses: list[Label] = Field(default_factory=list)
    judges: list[Label] = Field(default_factory=list)
    verdict: list[Label] | None = Field(default=None, min_length=1)
    directions: dict[Label, Direction] = Field(default_factory=dict)
    """Of the scores that come with imported runs, by metric."""
    trials: Annotated[int, Field(ge=1, le=1000)] | Literal["auto"] | None = None
    """By default `auto` if the suite is gated, and else 1."""
    concurrency: int = Field(default=16, ge=1, le=4096)
    shards: int = Field(default=1, ge=1, le=256)
    budget: BudgetSpec | None = None
    """For one evaluation: its agent, and every judge that ever scores it."""
    backfill_budget: BudgetSpec | None = None
    """For one backfill of scores as a whole, in place of each evaluation's `budget`."""
    baseline: Label | None = None
    gate: GateSpec | None = None
    schedule: ScheduleSpec | None = None
    auto_rejudge: bool = False
    items: ItemLimits = ItemLimits.defaults()
    user: UserSpec | None = None
    grader_model: ModelBinding | None = None
    watch: WatchSpec | None = None
    traces: Annotated[TraceMapping, OnDemand(TraceMapping)] = TraceMapping.defaults()
    calibration: CalibrationSpec | None = None
    labels: LabelForm = LabelForm.defaults()
    """What people are asked of a whole output."""

    @property
    def is_gated(self) -> bool:
        return (self.gate, self.baseline, self.schedule) != (None, None, None)

    @property
    def has_auto_trials(self) -> bool:
        return self.trials == "auto" or (self.trials is None and self.is_gated)

    @property
    def first_trials(self) -> int:
        return self.trials if isinstance(self.trials, int) else 1

    @property
    def policy(self) -> GateSpec:
        return self.gate or GateSpec()

    @property
    def judge_ids(self) -> list[str]:
        return [split_reference(reference)[0] for reference in self.judges]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct("judge", self.judge_ids)
        if self.harnesses and not self.dataset:
            raise ValueError("A suite with `harnesses` needs a `dataset`")
        if self.schedule and not self.harnesses:
            raise ValueError("A suite with a `schedule` needs `harnesses` to run")
        return self


class RuntimeSpec(Spec):
    """Another Docker host."""

    id: Identifier
    docker_host: Label

    @model_validator(mode="after")
    def _own_name(self) -> Self:
        if self.id in ("docker", "local"):
            raise ValueError(f"The runtime {self.id!r} is built in; choose another id")
        return self


class ProjectConfig(Spec):
    store: Label = ".everdict"
    workspace: WorkspaceName = "default"
    runtime: Label = "docker"
    site_url: str = Field(default=f"http://127.0.0.1:{SITE_PORT}", pattern=r"^https?://[\w.:\[\]-]+/?$")
    """Where people reach `everdict serve`. Dagster and alerts link there."""
    redact: str | SkipJsonSchema[Callable[[str], str]] | None = None
    bundles: list[Label] = Field(default_factory=list)
    runtimes: list[Annotated[RuntimeSpec, OnDemand(RuntimeSpec)]] = Field(default_factory=list)
    models: list[Annotated[ModelSpec, OnDemand(ModelSpec)]] = Field(default_factory=list)
    rubrics: list[Annotated[RubricSpec, OnDemand(RubricSpec)]] = Field(default_factory=list)
    datasets: list[Annotated[DatasetSpec, OnDemand(DatasetSpec)]] = Field(default_factory=list)
    harnesses: list[Annotated[HarnessSpec, OnDemand(HarnessSpec)]] = Field(default_factory=list)
    judges: list[Annotated[JudgeSpec, OnDemand(JudgeSpec)]] = Field(default_factory=list)
    judged_sets: list[Annotated[JudgedSetSpec, OnDemand(JudgedSetSpec)]] = Field(default_factory=list)
    suites: list[Annotated[SuiteSpec, OnDemand(SuiteSpec)]] = Field(default_factory=list)

    @classmethod
    def item_type(cls, list_name: str) -> Any:
        [item] = get_args(cls.model_fields[list_name].annotation)
        return get_args(item)[-1].annotation

    @classmethod
    def file_schema(cls) -> dict[str, Any]:
        """For editors. In the file, an entry of a list may also be the path of spec files."""
        schema = cls.model_json_schema()
        for name in (*LISTS.values(), "suites"):
            listed = schema["properties"][name]
            listed["items"] = {"anyOf": [{"type": "string"}, listed["items"]]}
        return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "everdict.yaml"}

    def declared(self, kind: Kind) -> list[Versioned]:
        specs: list[Versioned] = getattr(self, LISTS[kind])
        return specs

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        # Suite ids become folders, and some file systems ignore case.
        require_distinct("suite", (suite.id.lower() for suite in self.suites))
        require_distinct("runtime", (runtime.id for runtime in self.runtimes))
        require_distinct("judged set", (spec.id for spec in self.judged_sets))
        for kind in LISTS:
            require_distinct(kind, (spec.reference for spec in self.declared(kind)))
        return self
