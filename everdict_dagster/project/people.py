"""`project.judgments`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people import classes, queues
from everdict_dagster.operations.people.modes import count_modes
from everdict_dagster.operations.people.queues import Question, QueueKind
from everdict_dagster.operations.people.record import import_sheet, local_user, record_judgments, with_copy
from everdict_dagster.operations.people.review import Review
from everdict_dagster.operations.results import aliases
from everdict_dagster.operations.results.sample import draw_sample
from everdict_dagster.project.frames import Source, as_sheet, sheet_file
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import frame_rows, is_frame
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import JudgmentFilter, NewJudgeClass, NewJudgment
from everdict_dagster.reports.modes import ShownModes
from everdict_dagster.reports.shown import Row, ShownList
from everdict_dagster.reports.shown_judgments import (
    ShownClass,
    ShownClasses,
    ShownJudgment,
    ShownJudgmentPage,
    ShownJudgments,
    ShownJudgmentWithCopy,
    ShownRecording,
)

if TYPE_CHECKING:
    import pandas as pd

LARGEST_PAGE = 100


class Judgments:
    def __init__(self, context: Context) -> None:
        self._context, self._registry = context, context.store.judgments
        self.principal = context.caller or local_user()

    def record(self, **judgment: Any) -> ShownJudgment:
        """Takes the fields of NewJudgment: `run_id`, or `suite`, `evaluation` and `case_id`; `verdict`; and so on."""
        return ShownJudgment.of(self.record_all([judgment]).judgments[0])

    def record_all(self, judgments: "Sequence[NewJudgment | Mapping[str, Any]] | pd.DataFrame") -> ShownRecording:
        """All or none. A dict, or a DataFrame's row, has the fields that `record` takes."""
        given: Sequence[Any] = frame_rows(as_sheet(judgments)) if is_frame(judgments) else judgments
        if isinstance(given, Mapping | str):
            raise InputError("Give a list of judgments or a DataFrame. For one, there is `record`.")
        checked = [
            (None, new) if isinstance(new, NewJudgment) else _checked(f"Judgment {number}", new)
            for number, new in enumerate(given, 1)
        ]
        return ShownRecording.of(record_judgments(self._context, checked, self.principal))

    def import_sheet(self, suite: str, path: Source) -> ShownRecording:
        """A file, or a DataFrame with the same columns."""
        with sheet_file(path) as file:
            return ShownRecording.of(import_sheet(self._context, suite, file, self.principal))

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
        return queues.export_sheets(self._context, self._evaluation(suite, evaluation), queue, Path(path), reviewers)

    def queue(self, suite: str, evaluation: str | None, kind: QueueKind) -> ShownQueue:
        return ShownQueue(queues.queue(self._context, self._evaluation(suite, evaluation), kind))

    def review(self, suite: str, evaluation: str, kind: QueueKind) -> Review:
        """Your way through a queue, as the site's pages take it."""
        return Review(self._context, self.principal, self._evaluation(suite, evaluation), kind)

    def modes(self, suite: str, evaluation: str | None = None) -> ShownModes:
        """The failure modes that people have marked, the commonest first."""
        return ShownModes(count_modes(self._context, suite, evaluation))

    def draw_sample(self, suite: str, evaluation: str | None = None, *, size: int = 100) -> list[str]:
        """The run ids of the evaluation's random sample, enlarged to `size`."""
        return draw_sample(self._context, self._evaluation(suite, evaluation), size)

    def _evaluation(self, suite: str, name: str | None) -> Evaluation:
        names = self._context.store.evaluation_names(self._context.suite(suite).id)
        if not (name or names):
            raise InputError(f"The suite {suite!r} has no evaluation yet.")
        return self._context.store.evaluation(suite, aliases.named(self._context, suite, name) if name else names[-1])

    def get(self, judgment_id: str) -> ShownJudgmentWithCopy:
        return ShownJudgmentWithCopy.of(with_copy(self._context, judgment_id))

    def remove(self, judgment_id: str) -> bool:
        """False if it was no longer live. It stays in the history."""
        return self._registry.remove(judgment_id, self.principal)

    def classes(self, *, retired: bool = False) -> ShownClasses:
        return ShownClasses(known for known in self._registry.classes() if retired or not known.retired)

    def get_class(self, name: str) -> ShownClass:
        return ShownClass.of(classes.find(self._registry.classes(), name, retired_too=True))

    def create_class(self, name: str, weight: float, **scope_and_description: str | None) -> ShownClass:
        return ShownClass.of(
            classes.create(
                self._context, validated(NewJudgeClass, {"name": name, "weight": weight, **scope_and_description})
            )
        )

    def update_class(self, name: str, *, weight: float | None = None, description: str | None = None) -> ShownClass:
        return ShownClass.of(classes.update(self._context, name, weight=weight, description=description))

    def retire_class(self, name: str) -> ShownClass:
        return ShownClass.of(classes.update(self._context, name, weight=None, description=None, retire=True))

    def all(self, **filters: Any) -> ShownJudgments:
        """Newest first. Takes the fields of JudgmentFilter."""
        return ShownJudgments(self._registry.all(validated(JudgmentFilter, filters)))

    def page(self, *, limit: int = 25, cursor: str | None = None, **filters: Any) -> ShownJudgmentPage:
        if not 1 <= limit <= LARGEST_PAGE:
            raise InputError(f"`limit` must be from 1 to {LARGEST_PAGE}, not {limit}.")
        return ShownJudgmentPage.of(self._registry.page(validated(JudgmentFilter, filters), limit=limit, cursor=cursor))


def _checked(place: str, judgment: Any) -> tuple[str | None, NewJudgment]:
    try:
        return place, validated(NewJudgment, judgment)
    except InputError as problem:
        raise InputError(f"{place}: {problem}") from None


class ShownQueue(ShownList[Question]):
    def _columns(self) -> Sequence[str]:
        return ("run_id", "case_id", "trial", "task", "item", "value")

    def _rows(self) -> Iterable[Row]:
        for one in self:
            cells = (one.run.id, one.run.case.id, one.run.trial, one.run.case.task, one.item.key, one.item.value)
            yield dict(zip(self._columns(), cells, strict=True))
