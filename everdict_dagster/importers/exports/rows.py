"""A row that another tool's results file gave, with what columns cannot say."""

from dataclasses import dataclass, field

from everdict_dagster.importers.score_columns import Scores
from everdict_dagster.importers.tables import Row
from everdict_dagster.records.data.traces import Event


@dataclass(slots=True)
class ExportedRow(Row):
    scores: Scores = field(default_factory=Scores)
    test: str | None = None
    """Rows without an id that have the same `test` are of one case."""
    variant: str | None = None
    """Which agent gave it, of the `variants` that its file sets side by side."""
    variants: list[str] = field(default_factory=list)
    error: str | None = None
    """Why the tool got no answer."""
    model_call: Event | None = None
    duration_ms: float | None = None
