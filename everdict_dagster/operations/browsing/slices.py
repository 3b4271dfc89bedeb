"""`everdict slices`: the pass rate by any column."""

import numpy as np

from everdict_dagster.operations.browsing.columns import groups_by
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.results.runs import RunSlice
from everdict_dagster.stats.summary import verdict_summary
from everdict_dagster.store.run_index import FAILED, PASSED, Rows, RunIndex


def slices(opened: Opened, by: str) -> list[RunSlice]:
    """A run with several values, such as the tools that it called, is in the slice of each."""
    index = opened.index
    return index.facts.get(("slices", by), lambda: [_slice(index, *group) for group in groups_by(opened, by).items()])


def _slice(index: RunIndex, value: str | None, rows: Rows) -> RunSlice:
    cases, places = np.unique(index.positions[rows], return_inverse=True)
    passed, failed = (np.bincount(places, index.verdicts[rows] == one).astype(float) for one in (PASSED, FAILED))
    return RunSlice(
        value=value, cases=len(cases), **dict(verdict_summary(passed, failed, len(rows), index.failure_weight))
    )
