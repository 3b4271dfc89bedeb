"""What one suite's Dagster objects are called, and what they share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from everdict_dagster.dagster_defs.resources import JudgeResource
from everdict_dagster.project import Choice, Project
from everdict_dagster.records.base.errors import EverdictError, InputError
from everdict_dagster.records.base.names import LATEST

PARTITION = "dagster/partition"
RANGE_START, RANGE_END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
COLLECTS, BACKFILL = "everdict/collects", "everdict/backfill"
"""On a Dagster run that collects batches. The second names the backfill whose budget it goes on with."""

type AssetJob = Any
"""What `define_asset_job` returns. Its class is not public."""


def asset_key(*path: str) -> dg.AssetKey:
    return dg.AssetKey([part.replace("+", "-plus-") for part in path])


class Names:
    """Dagster's names allow fewer characters than ids do, so `a-b` and `a_b` must be told apart."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, ...], str] = {}

    def __call__(self, *parts: str) -> str:
        if parts not in self._given:
            name = plain = re.sub(r"\W", "_", "_".join(parts))
            while name in self._given.values():
                name = f"{plain}_{len(self._given)}" if name == plain else f"{name}_"
            self._given[parts] = name
        return self._given[parts]


class Layout:
    def __init__(self, project: Project, suite: str, names: Names, key_prefix: Sequence[str] = ()) -> None:
        self.store_root, self._key_prefix = project.store_root, key_prefix
        self.steps = project.steps(suite)
        self.suite = self.steps.suite
        self.judges = self.steps.judge_refs()
        self._names = names
        dataset = (self.suite.dataset or "").partition("@")[0]
        may_be_a_judged_set = bool(dataset) and dataset not in {spec.id for spec in project.config.datasets}
        self.is_gated = self.suite.is_gated or may_be_a_judged_set
        self.partitions = dg.DynamicPartitionsDefinition(name=self.name("evaluations"))
        self.dataset, self.runs, self.traces, self.scorecard = map(self.key, ("dataset", "runs", "traces", "scorecard"))

    def name(self, *parts: str) -> str:
        return self._names(self.suite.id, *parts)

    def shard_name(self, shard: int, *parts: str) -> str:
        return self.name(*parts, str(shard)) if self.suite.shards > 1 else self.name(*parts)

    @property
    def group(self) -> str:
        return re.sub(r"\W", "_", self.suite.id)

    def key(self, *path: str) -> dg.AssetKey:
        return asset_key(*self._key_prefix, self.suite.id, *path)

    def resource_key(self, judge_id: str) -> str:
        return self.name("judge", judge_id)

    @property
    def resources(self) -> dict[str, JudgeResource]:
        return {
            self.resource_key(judge.id): JudgeResource(id=judge.id, version=LATEST if judge.is_draft else judge.version)
            for judge in self.judges
        }

    def chosen(self, context: dg.OpExecutionContext | dg.AssetExecutionContext, judge_id: str) -> str:
        """The reference that this Dagster run's resource gives for the judge."""
        resource: JudgeResource = getattr(context.resources, self.resource_key(judge_id))
        return resource.reference

    def choice(self, context: dg.OpExecutionContext | dg.AssetExecutionContext) -> Choice:
        selected = context.job_def.asset_layer.selected_asset_keys
        scores_all = self.scorecard in selected
        backfill = context.run.tags.get("dagster/backfill") or context.run.root_run_id or context.run.run_id
        collects = COLLECTS in context.run.tags
        is_backfill = BACKFILL in context.run.tags if collects else self.runs not in selected
        return Choice(
            versions=[self.chosen(context, judge.id) for judge in self.judges],
            scoring=[judge.id for judge in self.judges if scores_all or self.key("scores", judge.id) in selected],
            backfill=context.run.tags.get(BACKFILL, backfill) if is_backfill else None,
            collects=collects,
        )

    def evaluations(self, context: dg.OpExecutionContext | dg.AssetExecutionContext) -> list[str]:
        """The Dagster run's keys that have all their runs. The others stay as they are."""
        keys = list(context.partition_keys)
        ready = self.steps.with_all_runs(keys)
        if left := [key for key in keys if key not in ready]:
            advice = f"Materialize {self.runs.to_user_string()} first."
            if not ready:  # a green run would say that something was made
                raise dg.Failure(
                    f"Nothing can be judged, for lack of runs: {', '.join(left)}. {advice}", allow_retries=False
                )
            context.log.warning(f"Left as they were, since they lack runs: {', '.join(left)}. {advice}")
        return ready


@contextmanager
def as_failure() -> Iterator[None]:
    """Our errors name their cause, so the UI shows that sentence first."""
    try:
        yield
    except EverdictError as error:
        raise dg.Failure(str(error), allow_retries=not isinstance(error, InputError)) from error
