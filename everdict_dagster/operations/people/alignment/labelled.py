"""The runs that people have labelled, and their frozen split into train, dev and test."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.sample import Consensus, consensus, whole_judgments
from everdict_dagster.records.base.json import canonical
from everdict_dagster.records.data.judgments import Judgment
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.calibration import Split
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.reports.page import counted

SPLITS: tuple[Split, ...] = ("train", "dev", "test")


def split_of(run: Run) -> Split:
    """30%, 30% and 40%, by what was asked: no new label, evaluation or id can move a task. It must never change."""
    case = run.case
    if run.has_fixed_task and case.task.strip():
        key = canonical([case.request.strip(), case.messages, case.images])
    else:  # its trials may each open differently
        key = case.id.encode()
    tenth = int.from_bytes(hashlib.sha256(b"split:" + key).digest()[:8]) % 10
    return "test" if tenth >= 6 else SPLITS[tenth // 3]


@dataclass(frozen=True)
class Labelled:
    run_id: str
    evaluation: str
    case_id: str
    trial: int
    split: Split
    judgments: list[Judgment]
    people: Consensus

    @property
    def reasons(self) -> list[str]:
        return [f"{one.person} ({one.answer}): {one.reason}" for one in self.judgments if one.reason]


def labelled_runs(context: Context, suite: SuiteSpec, evaluation: str | None) -> list[Labelled]:
    if evaluation:
        context.store.evaluation(suite.id, evaluation)
    weights, found = context.store.judgments.weights(), []
    groups = whole_judgments(context, suite.id, evaluation)
    splits = {run.id: split_of(run) for run in context.store.judgments.copies(groups)}
    for run_id, group in groups.items():
        first, people = group[0], consensus(group, weights, suite.labels)
        found.append(Labelled(run_id, first.evaluation, first.case_id, first.trial, splits[run_id], group, people))
    return sorted(found, key=lambda one: (one.evaluation, one.case_id, one.trial))


def by_evaluation(labelled: Iterable[Labelled]) -> dict[str, set[str]]:
    run_ids = defaultdict(set)
    for one in labelled:
        run_ids[one.evaluation].add(one.run_id)
    return run_ids


def splits_by_task(labelled: Iterable[Labelled], runs: Mapping[str, Run]) -> dict[str, set[Split]]:
    """Traces are split by their case ids, and cases with different inputs may share a task's text."""
    splits = defaultdict(set)
    for one in labelled:
        if (run := runs.get(one.run_id)) and (task := run.case.question.strip()):
            splits[task].add(one.split)
    return splits


def shared_task_notes(splits: Mapping[str, set[Split]]) -> list[str]:
    if not (shared := sum(len(found) > 1 for found in splits.values())):
        return []
    return [
        f"In more than one split: {shared:,} of {counted(len(splits), 'task')}. Test is not all new tasks, so it can "
        "flatter a judge that was tuned on these. Give traces that share a task the same case id."
    ]


def runs_of(context: Context, suite: SuiteSpec, labelled: Sequence[Labelled]) -> dict[str, Run]:
    """Those of a pruned evaluation are absent."""
    return {
        run.id: run
        for name, run_ids in by_evaluation(labelled).items()
        if (evaluation := context.store.find(suite.id, name))
        for run in context.store.stream_runs(evaluation, run_ids)
    }
