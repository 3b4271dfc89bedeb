"""What every reader of recorded runs gives."""

from dataclasses import dataclass, field

from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score


@dataclass(slots=True)
class Recorded:
    place: str
    run: Run
    trial: int | None = None
    """None: the case's next trial."""
    has_case_id: bool = True
    scores: list[Score] = field(default_factory=list)
