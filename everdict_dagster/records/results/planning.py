"""What it takes to catch a drop of a given size."""

from typing import Literal

from everdict_dagster.records.base.record import Record


class Setting(Record):
    """The suite's present cases, under one value of `trials`."""

    trials: int | Literal["auto"]
    runs: float
    """On an average night of an unchanged agent."""
    usd: float | None
    caught: float
    """The share of nights with that drop that are blocked."""
    red_when_unchanged: float | None
    """None if no case has been run twice, so that its flakiness is not known."""
    cases_needed: int
    """To catch it four times in five."""
    usd_with_cases_needed: float | None


class Planning(Record):
    suite: str
    detect: float
    evaluations: list[str]
    """Those of one and the same agent, which it rests on."""
    cases: int
    pass_rate: float
    flip_rate: float | None
    """The chance that two runs of a case get different verdicts."""
    usd_per_run: float | None
    settings: list[Setting]
    recommended: Setting | None
    """The one with the fewest runs that catches it four times in five, and is red on at most one night in twenty."""
