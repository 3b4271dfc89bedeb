"""`project.judged_sets`."""

from contextlib import nullcontext
from typing import Any

from everdict_dagster.operations.context import Context, judged_items_reference
from everdict_dagster.operations.evaluation import evaluate
from everdict_dagster.operations.people import judged_sets
from everdict_dagster.project.frames import sheet_file
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import JudgedSetSpec
from everdict_dagster.reports.judged_sets import ShownAgentTable, ShownCases, ShownSet, ShownSetDiff, label_rows
from everdict_dagster.reports.shown import Row, ShownList
from everdict_dagster.reports.shown_scorecards import ShownScorecard


class JudgedSets:
    def __init__(self, context: Context) -> None:
        self._context = context

    def build(self, name: str, **settings: Any) -> ShownSet:
        """Freeze a version. Takes the fields of a `judgedSets` entry, over those of the project's own.

        `labels` may be a DataFrame. With labels and no `suite`, that and `items` are as in the last version.
        """
        declared = next((dict(spec) for spec in self._context.config.judged_sets if spec.id == name), {"id": name})
        given = declared | {field: value for field, value in settings.items() if value is not None}
        labels = given.get("labels")
        if labels is not None and "suite" not in given and (earlier := [ref for ref in self.all() if ref.id == name]):
            judged = next(self._context.store.cases(earlier[-1].digest)).judged
            given = {"suite": earlier[-1].judged_from, "items": judged and judged.limits} | given
        with nullcontext() if labels is None else sheet_file(labels) as file:
            if file and not isinstance(labels, str):
                given["labels"] = str(file)
            return ShownSet.of(judged_sets.build(self._context, validated(JudgedSetSpec, given)))

    def get(self, reference: str | DatasetRef) -> ShownSet:
        name, known = split_reference(str(reference))[0], self.all()
        if not any(ref.id == name for ref in known):
            raise NotFoundError("built judged set", name, (ref.id for ref in known))
        return ShownSet.of(self._context.registered_dataset(str(reference)))

    def cases(self, reference: str | DatasetRef) -> ShownCases:
        return ShownCases(self._context.store.cases(self.get(reference).digest))

    def labels(self, reference: str | DatasetRef) -> ShownList[Row]:
        """A row for each labelled item, be it golden or from people's judgments of a run."""
        return ShownList(label_rows(self.cases(reference)))

    def diff(self, before: str | DatasetRef, after: str | DatasetRef | None = None) -> ShownSetDiff:
        """The cases and labels that differ. One version alone is held against the one before it."""
        new = self.get(after or before)
        if after:
            old = self.get(before)
        else:
            versions = [str(ref) for ref in self.all() if ref.id == new.id]
            if versions[0] == str(new):
                raise InputError(f"{new} is the set's first version, so there is none to compare it with.")
            old = self.get(versions[versions.index(str(new)) - 1])
        return ShownSetDiff.of(judged_sets.diff(self._context, old, new))

    def table(
        self, reference: str | DatasetRef, *evaluations: str, k: int | None = None, stand_in: str | None = None
    ) -> ShownAgentTable:
        """Stored outputs under this version's labels, best first. No agent runs, and no scorecard changes.

        Args:
            evaluations: Each `NAME` or `SUITE/NAME`. By default all that are over any version of the set.
            k: How many ranked items count as the top. By default as the newest of them was scored.
            stand_in: A judge to ask about the top items that nobody has judged. Its figures are kept apart.
        """
        from everdict_dagster.operations.people.agent_table import agent_table

        return ShownAgentTable.of(agent_table(self._context, self.get(reference), evaluations, k=k, judge=stand_in))

    def score(
        self, reference: str | DatasetRef, *, harness: str | None = None, name: str | None = None, k: int = 10
    ) -> Scorecard:
        """Replay a harness over the set, and gate it against the outputs that people judged."""
        found = self.get(reference)
        suite = self._context.suite(found.id).replace(
            dataset=str(found), judges=[judged_items_reference(k)], verdict=None
        )
        card = evaluate.evaluate(
            self._context, suite, harness=harness, name=name, subset=None, fresh=False, baseline=None
        )
        return ShownScorecard.of(card)

    def all(self) -> ShownList[DatasetRef]:
        return ShownList(judged_sets.list_sets(self._context))
