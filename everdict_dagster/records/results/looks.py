"""A look at the cases that are kept for testing a judge."""

from datetime import datetime

from everdict_dagster.records.base.record import Record


class Look(Record):
    """Figures of the test cases were shown to someone."""

    at: datetime
    how: str
    judges: list[str]
    runs: int
