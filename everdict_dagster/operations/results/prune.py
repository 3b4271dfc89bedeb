"""`everdict prune`: removing old evaluations' runs and scores."""

from datetime import timedelta

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import now
from everdict_dagster.records.results.pruning import Pruning


def prune(
    context: Context, suite: str | None, *, keep: int | None, older_than: float | None, dry_run: bool
) -> list[Pruning]:
    limits = [limit for limit in (keep, older_than) if limit is not None]
    if len(limits) != 1:
        raise InputError("Give either how many evaluations to keep (--keep) or an age in days (--older-than).")
    if not limits[0] >= 0:
        raise InputError(f"--keep and --older-than take 0 or more, not {limits[0]:g}.")
    store, prunings = context.store, []
    stored = store.suites()
    for name in stored if suite is None else [suite if suite in stored else context.suite(suite).id]:
        old, spared = _old(context, name, keep, older_than), _baselines(context, name)
        pruned = [one for one in old if one not in spared]
        if not dry_run:
            store.prune(name, pruned)
        prunings.append(
            Pruning(suite=name, pruned=pruned, baselines=[one for one in old if one in spared], dry_run=dry_run)
        )
    return prunings


def _old(context: Context, suite: str, keep: int | None, older_than: float | None) -> list[str]:
    evaluations = context.store.evaluations(suite)
    if older_than is not None:
        return [one.name for one in evaluations if (now() - one.created_at) / timedelta(days=1) > older_than]
    return [one.name for one in evaluations[: -keep if keep else None]]


def _baselines(context: Context, suite: str) -> set[str | None]:
    """A judged set's recorded outputs stay the baseline of its later evaluations, when the earlier have all gone."""
    return {
        context.store.baseline(suite),
        *(spec.baseline for spec in context.config.suites if spec.id == suite),
        *map(baselines.recorded_name, context.store.evaluations_ever(suite)),
    }
