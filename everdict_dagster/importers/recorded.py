"""What every reader of recorded runs gives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from everdict_dagster.importers.label_columns import GivenLabel
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Direction, Score


@dataclass(slots=True)
class Recorded:
    place: str
    run: Run
    trial: int | None = None
    """None: the case's next trial."""
    has_case_id: bool = True
    scores: list[Score] = field(default_factory=list)
    explaining: Collection[str] = ()
    """The metrics that never pass or fail a run, even where their values happen to be 0 and 1."""
    directions: Mapping[str, Direction] | None = None
    labels: Sequence[GivenLabel] = ()
    score_cells: Mapping[str, str] | None = None
    """By metric, as they were written, where they may name the suite's choices."""
