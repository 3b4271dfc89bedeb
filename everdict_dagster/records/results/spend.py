"""What model calls cost."""

from typing import Self

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.traces import Usage


class Spend(Record):
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None
    """None when a call's price is unknown; `known_usd` has the rest."""
    known_usd: float
    unpriced_calls: int

    @classmethod
    def of(cls, usage: Usage) -> Self:
        return cls.model_validate(usage, from_attributes=True)
