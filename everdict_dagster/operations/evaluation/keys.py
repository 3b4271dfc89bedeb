"""The names under which an orchestrator offers to evaluate a suite's harnesses as they are now."""

from collections.abc import Collection
from itertools import count

from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.build.harnesses import build_agent
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.opened_files import OpenedFiles
from everdict_dagster.records.base.names import LATEST
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation, HarnessRef
from everdict_dagster.records.specs.project import SuiteSpec


def harness_refs(context: Context, suite: SuiteSpec) -> list[HarnessRef]:
    references = [variant for harness in suite.harnesses for variant in context.variants(harness)]
    return [build_agent(context, reference).ref for reference in references]


def current_keys(context: Context, suite: SuiteSpec) -> list[str]:
    """One for each harness: `ID@VERSION`, and once that stands for an earlier state, `ID@VERSION@2` and so on."""
    taken = {*context.store.evaluation_names(suite.id), *context.store.pruned(suite.id)}
    keys, dataset = [], None
    for harness in harness_refs(context, suite):
        last, free = _last_and_free(str(harness), taken)
        if last and (stored := context.store.find(suite.id, last)):
            dataset = dataset or _dataset(context, suite)
            if _is_current(context, stored, harness, dataset):
                keys.append(last)
                continue
        keys.append(free)
    return keys


def cannot_run(context: Context, suite: SuiteSpec, keys: Collection[str]) -> list[str]:
    """Those that name an earlier state of a harness whose version is its digest."""
    unversioned = {spec.id for spec in context.config.harnesses if not spec.version}
    possible = {(spec.id, spec.version) for spec in context.config.harnesses}
    versions = {ref.id: ref.version for ref in harness_refs(context, suite) if ref.id in unversioned}
    dead = []
    for key in keys:
        harness, _, rest = key.partition("@")
        version = rest.partition("@")[0]
        if (
            harness in versions
            and version not in ("", LATEST, versions[harness])
            and (harness, version) not in possible
        ):
            dead.append(key)
    return dead


def _last_and_free(first: str, taken: Collection[str]) -> tuple[str | None, str]:
    last, key, numbers = None, first, count(2)
    while key in taken:
        last, key = key, f"{first}@{next(numbers)}"
    return last, key


def _dataset(context: Context, suite: SuiteSpec) -> DatasetRef:
    with datasets.read_dataset(context, suite) as dataset:
        return dataset.ref


def _is_current(context: Context, stored: Evaluation, harness: HarnessRef, dataset: DatasetRef) -> bool:
    now = stored.replace(harness=harness, dataset=dataset)
    return not (stored.differences(now) or OpenedFiles(context, stored).changed())
