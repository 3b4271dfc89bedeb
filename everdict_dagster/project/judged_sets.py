"""`project.judged_sets`."""

from typing import Any

from everdict_dagster.operations.context import Context, judged_items_reference
from everdict_dagster.operations.evaluation import evaluate
from everdict_dagster.operations.people import judged_sets
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import JudgedSetSpec
from everdict_dagster.reports.notebook import ShownScorecard


class JudgedSets:
    def __init__(self, context: Context) -> None:
        self._context = context

    def build(self, name: str, **settings: Any) -> DatasetRef:
        """Freeze a version. Takes the fields of a `judgedSets` entry, over those of the project's own."""
        declared = next((dict(spec) for spec in self._context.config.judged_sets if spec.id == name), {"id": name})
        given = {field: value for field, value in settings.items() if value is not None}
        return judged_sets.build(self._context, validated(JudgedSetSpec, declared | given))

    def get(self, reference: str) -> DatasetRef:
        name, known = split_reference(reference)[0], self.all()
        if not any(ref.id == name for ref in known):
            raise NotFoundError("built judged set", name, (ref.id for ref in known))
        return self._context.registered_dataset(reference)

    def cases(self, reference: str) -> list[Case]:
        return list(self._context.store.cases(self.get(reference).digest))

    def score(self, reference: str, *, harness: str | None = None, name: str | None = None, k: int = 10) -> Scorecard:
        """Replay a harness over the set, and gate it against the outputs that people judged."""
        found = self.get(reference)
        suite = self._context.suite(found.id).replace(
            dataset=str(found), judges=[judged_items_reference(k)], verdict=None
        )
        card = evaluate.evaluate(
            self._context, suite, harness=harness, name=name, subset=None, fresh=False, baseline=None
        )
        return ShownScorecard.of(card)

    def all(self) -> list[DatasetRef]:
        return judged_sets.list_sets(self._context)
