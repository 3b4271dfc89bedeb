"""`project.judgments` and `project.judged_sets`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from everdict_dagster.operations import classes, evaluate, judged_sets, people, queues, sampling
from everdict_dagster.operations.queues import Question, QueueKind
from everdict_dagster.operations.workspace import Workspace, judged_items_reference
from everdict_dagster.records.cases import Case
from everdict_dagster.records.config import JudgedSetSpec
from everdict_dagster.records.errors import InputError, NotFoundError
from everdict_dagster.records.evaluations import DatasetRef, Evaluation
from everdict_dagster.records.judgments import (
    JudgeClass,
    Judgment,
    JudgmentFilter,
    JudgmentPage,
    JudgmentWithCopy,
    NewJudgeClass,
    NewJudgment,
    Recording,
)
from everdict_dagster.records.model import validated
from everdict_dagster.records.names import split_reference
from everdict_dagster.records.scorecards import Scorecard
from everdict_dagster.reports.notebook import ShownScorecard

LARGEST_PAGE = 100


class Judgments:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._registry = workspace, workspace.store.judgments
        self.principal = workspace.caller or people.local_user()
        self._reviewer = queues.Reviewer(workspace, self.principal)

    def record(self, **judgment: Any) -> Judgment:
        """Takes the fields of NewJudgment: `run_id`, or `suite`, `evaluation` and `case_id`; `verdict`; and so on."""
        return self.record_all([validated(NewJudgment, judgment)]).judgments[0]

    def record_all(self, judgments: Sequence[NewJudgment]) -> Recording:
        return people.record(self._workspace, [(None, new) for new in judgments], self.principal)

    def import_sheet(self, suite: str, path: str | os.PathLike[str]) -> Recording:
        return people.import_sheet(self._workspace, suite, Path(path), self.principal)

    def export_sheets(
        self,
        suite: str,
        path: str | os.PathLike[str],
        *,
        evaluation: str | None = None,
        queue: QueueKind = "runs",
        reviewers: Sequence[str] = (),
    ) -> list[Path]:
        """A sheet for each reviewer, or one for yourself."""
        return queues.export_sheets(self._workspace, self._evaluation(suite, evaluation), queue, Path(path), reviewers)

    def queue(self, suite: str, evaluation: str | None, kind: QueueKind) -> list[Question]:
        return list(queues.queue(self._workspace, self._evaluation(suite, evaluation), kind))

    def review(self, suite: str, evaluation: str, kind: QueueKind, *, skip: int = 0) -> queues.ReviewStep:
        """Your next question in a queue, after `skip` others that you have not answered."""
        return self._reviewer.step(self._evaluation(suite, evaluation), kind, skip)

    def draw_sample(self, suite: str, evaluation: str | None = None, *, size: int = 100) -> list[str]:
        """The run ids of the evaluation's random sample, enlarged to `size`."""
        return sampling.draw(self._workspace, self._evaluation(suite, evaluation), size)

    def _evaluation(self, suite: str, name: str | None) -> Evaluation:
        names = self._workspace.store.evaluation_names(self._workspace.suite(suite).id)
        if not (name or names):
            raise InputError(f"The suite {suite!r} has no evaluation yet.")
        return self._workspace.store.evaluation(suite, name or names[-1])

    def get(self, judgment_id: str) -> JudgmentWithCopy:
        return people.with_copy(self._workspace, judgment_id)

    def remove(self, judgment_id: str) -> bool:
        """False if it was no longer live. It stays in the history."""
        return self._registry.remove(judgment_id, self.principal)

    def classes(self, *, retired: bool = False) -> list[JudgeClass]:
        return [known for known in self._registry.classes() if retired or not known.retired]

    def get_class(self, name: str) -> JudgeClass:
        return classes.find(self._registry.classes(), name, retired_too=True)

    def create_class(self, name: str, weight: float, **scope_and_description: str | None) -> JudgeClass:
        return classes.create(
            self._workspace, validated(NewJudgeClass, {"name": name, "weight": weight, **scope_and_description})
        )

    def update_class(self, name: str, *, weight: float | None = None, description: str | None = None) -> JudgeClass:
        return classes.update(self._workspace, name, weight=weight, description=description)

    def retire_class(self, name: str) -> JudgeClass:
        return classes.update(self._workspace, name, weight=None, description=None, retire=True)

    def all(self, **filters: Any) -> list[Judgment]:
        """Newest first. Takes the fields of JudgmentFilter."""
        return self._registry.all(validated(JudgmentFilter, filters))

    def page(self, *, limit: int = 25, cursor: str | None = None, **filters: Any) -> JudgmentPage:
        if not 1 <= limit <= LARGEST_PAGE:
            raise InputError(f"`limit` must be from 1 to {LARGEST_PAGE}, not {limit}.")
        return self._registry.page(validated(JudgmentFilter, filters), limit=limit, cursor=cursor)


class JudgedSets:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def build(self, name: str, **settings: Any) -> DatasetRef:
        """Freeze a version. Takes the fields of a `judgedSets` entry, over those of the project's own."""
        declared = next((dict(spec) for spec in self._workspace.config.judged_sets if spec.id == name), {"id": name})
        given = {field: value for field, value in settings.items() if value is not None}
        return judged_sets.build(self._workspace, validated(JudgedSetSpec, declared | given))

    def get(self, reference: str) -> DatasetRef:
        name, known = split_reference(reference)[0], self.all()
        if not any(ref.id == name for ref in known):
            raise NotFoundError("built judged set", name, (ref.id for ref in known))
        return self._workspace.registered_dataset(reference)

    def cases(self, reference: str) -> list[Case]:
        return list(self._workspace.store.cases(self.get(reference).digest))

    def score(self, reference: str, *, harness: str | None = None, name: str | None = None, k: int = 10) -> Scorecard:
        """Replay a harness over the set, and gate it against the outputs that people judged."""
        found = self.get(reference)
        suite = self._workspace.suite(found.id).replace(
            dataset=str(found), judges=[judged_items_reference(k)], verdict=None
        )
        card = evaluate.evaluate(
            self._workspace, suite, harness=harness, name=name, subset=None, fresh=False, baseline=None
        )
        return ShownScorecard.of(card)

    def all(self) -> list[DatasetRef]:
        return judged_sets.list_sets(self._workspace)
