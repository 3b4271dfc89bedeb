"""`everdict prune`: removing old evaluations' runs and scores."""

from contextlib import nullcontext
from datetime import timedelta

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import now
from everdict_dagster.records.results.pruning import Pruning
from everdict_dagster.records.specs.project import SuiteSpec


def prune(
    context: Context, suite: str | None, *, keep: int | None, older_than: float | None, dry_run: bool
) -> list[Pruning]:
    limits = [limit for limit in (keep, older_than) if limit is not None]
    if len(limits) != 1:
        raise InputError("Give either how many evaluations to keep (--keep) or an age in days (--older-than).")
    if not limits[0] >= 0:
        raise InputError(f"--keep and --older-than take 0 or more, not {limits[0]:g}.")
    prunings = []
    for spec in context.stored_suites(suite):
        changes_nothing = dry_run or not context.store.evaluations_ever(spec.id)
        with nullcontext() if changes_nothing else baselines.changing(context, spec.id):
            old, spared = _old(context, spec.id, keep, older_than), _baselines(context, spec)
            pruned = [name for name in old if name not in spared]
            if not changes_nothing:
                context.store.prune(spec.id, pruned)
        kept = [name for name in old if name in spared]
        prunings.append(Pruning(suite=spec.id, pruned=pruned, baselines=kept, dry_run=dry_run))
    return prunings


def _old(context: Context, suite: str, keep: int | None, older_than: float | None) -> list[str]:
    evaluations = context.store.evaluations(suite)
    if older_than is not None:
        return [one.name for one in evaluations if (now() - one.created_at) / timedelta(days=1) > older_than]
    return [one.name for one in evaluations[: -keep if keep else None]]


def _baselines(context: Context, suite: SuiteSpec) -> set[str | None]:
    """Also those that would be: the pinned one behind the suite's own, and each judged set's recorded outputs."""
    recorded = map(baselines.recorded_name, context.store.evaluations_ever(suite.id))
    pinned = {context.store.baseline(suite.id), *baselines.of_variants(context, suite)}
    return {baselines.name_of(context, suite), *pinned, *recorded}
