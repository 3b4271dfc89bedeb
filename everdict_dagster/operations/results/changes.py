"""What differs between two evaluations, apart from their results."""

from collections.abc import Iterator

from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.names import DERIVED_VERSION
from everdict_dagster.records.data.evaluations import Evaluation, HarnessRef


def changes(context: Context, suite: str, baseline: str, candidate: str) -> Iterator[str]:
    before, after = (context.store.evaluation(suite, name) for name in (baseline, candidate))
    if before.harness and after.harness:
        yield from _agent_changes(before.harness, after.harness)
        was, now = context.store.files_read(before), context.store.files_read(after)
        edited = (path for path in sorted(was.keys() & now.keys()) if was[path] != now[path])
        yield from (f"the file {path}" for path in edited)
    elif before.import_digest != after.import_digest and not _have_equal_content(before, after):
        yield "the imported runs"
    if before.dataset and after.dataset and before.dataset.digest != after.dataset.digest:
        yield f"the dataset ({before.dataset.cases:,} → {after.dataset.cases:,} cases)"
    if before.user != after.user:
        yield "the simulated user"
    old, new = (context.store.scorecard(suite, name) for name in (baseline, candidate))
    if old and new and {judge.digest for judge in old.judges} != {judge.digest for judge in new.judges}:
        yield f"the judges ({', '.join(map(str, old.judges))} → {', '.join(map(str, new.judges))})"


def _have_equal_content(before: Evaluation, after: Evaluation) -> bool:
    return before.import_checksum is not None and before.import_checksum == after.import_checksum


def _agent_changes(before: HarnessRef, after: HarnessRef) -> Iterator[str]:
    if before.source_digest != after.source_digest:
        yield "the agent's source"
    is_unversioned = before.id == after.id and all(DERIVED_VERSION.fullmatch(side.version) for side in (before, after))
    if str(before) != str(after) and not is_unversioned:
        yield f"the agent ({before} → {after})"
    elif before.digest != after.digest and not (is_unversioned and before.source_digest != after.source_digest):
        yield "the agent's settings"
    if before.git_revision and after.git_revision and before.git_revision != after.git_revision:
        yield f"the commit ({before.commit} → {after.commit})"
    elif before.git_tree != after.git_tree:
        yield "the files in git"
