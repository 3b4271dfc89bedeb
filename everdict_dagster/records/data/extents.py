"""How far an evaluation goes where that is decided as it runs: how many of its cases, and how many trials."""

import hashlib
from collections.abc import Collection, Iterable, Sequence

from pydantic import Field

from everdict_dagster.records.base.record import Record


class Extent(Record):
    trials: int
    probed: int = 0
    """The first so many cases, in its order, have one trial more."""
    taken: int | None = None
    """Only the first so many cases, in its order, are run."""
    first: list[str] = Field(default_factory=list)
    """The critical cases, which lead its order."""
    reason: str | None = None
    """Why trials were added, or were not."""

    @property
    def is_even(self) -> bool:
        """Every case has `trials`."""
        return self.taken is None and not self.probed


class EarlyStop(Record):
    taken: int
    of: int
    first: list[str]


class AddedTrials(Record):
    runs: int
    reason: str


def in_order(evaluation: str, case_ids: Iterable[str], first: Collection[str] = ()) -> list[str]:
    """At random, but the same for one evaluation however few of its cases are given. Each night has another order."""
    leading = set(first)
    return sorted(
        case_ids, key=lambda case: (case not in leading, hashlib.sha256(f"{evaluation}/{case}".encode()).digest())
    )


def trials_by_case(evaluation: str, case_ids: Sequence[str], extent: Extent) -> list[int]:
    if extent.is_even:
        return [extent.trials] * len(case_ids)
    ordered = in_order(evaluation, case_ids, extent.first)
    taken, probed = set(ordered[: extent.taken]), set(ordered[: extent.probed])
    return [extent.trials + (case in probed) if case in taken else 0 for case in case_ids]
