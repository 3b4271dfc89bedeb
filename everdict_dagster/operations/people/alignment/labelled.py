"""The runs that people have labelled, and their frozen split into train, dev and test."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.sample import Consensus, consensus, whole_judgments
from everdict_dagster.records.data.judgments import Judgment
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.calibration import Split
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.reports.page import counted

SPLITS: tuple[Split, ...] = ("train", "dev", "test")


def split_of(case_id: str) -> Split:
    """30%, 30% and 40%, by the id alone: no new label, evaluation or seed can move a case. It must never change."""
    tenth = int.from_bytes(hashlib.sha256(f"split:{case_id}".encode()).digest()[:8]) % 10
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
    for run_id, group in whole_judgments(context, suite.id, evaluation).items():
        first, people = group[0], consensus(group, weights, suite.labels)
        found.append(
            Labelled(run_id, first.evaluation, first.case_id, first.trial, split_of(first.case_id), group, people)
        )
    return sorted(found, key=lambda one: (one.evaluation, one.case_id, one.trial))


def by_evaluation(labelled: Iterable[Labelled]) -> dict[str, set[str]]:
    run_ids = defaultdict(set)
    for one in labelled:
        run_ids[one.evaluation].add(one.run_id)
    return run_ids


def splits_by_task(labelled: Iterable[Labelled], runs: Mapping[str, Run]) -> dict[str, set[Split]]:
    """Cases with different ids may share a task."""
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
        "flatter a judge that was tuned on these. Give rows that share a task the same case id."
    ]


def runs_of(context: Context, suite: SuiteSpec, labelled: Sequence[Labelled]) -> dict[str, Run]:
    """Those of a pruned evaluation are absent."""
    return {
        run.id: run
        for name, run_ids in by_evaluation(labelled).items()
        if (evaluation := context.store.find(suite.id, name))
        for run in context.store.stream_runs(evaluation, run_ids)
    }
