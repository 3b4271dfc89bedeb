"""`everdict slices`: the pass rate by any column."""

import numpy as np

from everdict_dagster.operations.browsing.columns import groups_by, is_number
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.results.runs import RunSlice
from everdict_dagster.stats.summary import verdict_summary
from everdict_dagster.store.run_index import FAILED, PASSED, Rows, RunIndex


def slices(opened: Opened, by: str) -> list[RunSlice]:
    """A run with several values, such as the tools that it called, is in each one's slice. Numbers keep their order."""
    index = opened.index

    def make() -> list[RunSlice]:
        found = [_slice(index, *group) for group in groups_by(opened, by).items()]
        return (
            found
            if any(one.value and is_number(one.value.partition(" to ")[0]) for one in found[:1])
            else sorted(found, key=_worst_first)
        )

    return index.facts.get(("slices", by), make)


def _worst_first(one: RunSlice) -> tuple[bool, float]:
    """By the top of the interval, so that a slice of one unlucky case does not lead."""
    return one.value is None, one.ci[1] if one.ci else 2


def _slice(index: RunIndex, value: str | None, rows: Rows) -> RunSlice:
    cases, places = np.unique(index.positions[rows], return_inverse=True)
    passed, failed = (np.bincount(places, index.verdicts[rows] == one).astype(float) for one in (PASSED, FAILED))
    return RunSlice(
        value=value, cases=len(cases), **dict(verdict_summary(passed, failed, len(rows), index.failure_weight))
    )
