"""An evaluation's runs with their verdicts, held in memory, so that a page need not read them all again."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.store.memo import Memo
from everdict_dagster.store.reader import Reader
from everdict_dagster.store.store import Store
from everdict_dagster.store.votes import failure_weight

Rows = NDArray[np.int64]
PASSED, FAILED, UNDECIDED = 1, 0, -1
_FACTS_KEPT = 32


class RunIndex:
    """Each list and array has a row for each run, in the dataset's order. It holds none of their texts."""

    def __init__(
        self, store: Store, evaluation: Evaluation, judges: Sequence[JudgeRef], voters: list[JudgeRef]
    ) -> None:
        self.store, self.evaluation, self.judges, self.voters = store, evaluation, judges, voters
        self.facts = Memo(_FACTS_KEPT)
        with store.read(evaluation, judges) as reader:
            found = reader.arrays(
                f"""SELECT run_id, case_id, position, trial, coalesce(passed::TINYINT, {UNDECIDED}) AS passed
                FROM {reader.verdicts(voters)} ORDER BY position, trial"""
            )
            self.run_ids: list[str] = found["run_id"].tolist()
            self.case_ids: list[str] = found["case_id"].tolist()
            self.positions: Rows = found["position"]
            self.trials: Rows = found["trial"]
            self.verdicts: NDArray[np.int8] = found["passed"]
            passed, failed = self.counts
            self.failure_weight = failure_weight(reader, voters, passed, failed, len(self))

    def __len__(self) -> int:
        return len(self.run_ids)

    @cached_property
    def counts(self) -> tuple[int, int]:
        """Of the runs that passed, and of those that failed."""
        return int((self.verdicts == PASSED).sum()), int((self.verdicts == FAILED).sum())

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {run_id: row for row, run_id in enumerate(self.run_ids)}

    @cached_property
    def position_of(self) -> dict[str, int]:
        return dict(zip(self.case_ids, self.positions.tolist(), strict=True))

    def rows_of(self, run_ids: Iterable[str]) -> Rows:
        """Runs that were stored after this was made are left out."""
        return np.array(sorted({self.row_of[run_id] for run_id in run_ids if run_id in self.row_of}), np.int64)

    def by_case(self, chosen: NDArray[np.bool_] | Rows) -> Rows:
        """How many of the chosen runs each case has, by position."""
        return np.bincount(self.positions[chosen], minlength=int(self.positions.max(initial=-1)) + 1)

    @cached_property
    def case_counts(self) -> tuple[Rows, Rows, Rows]:
        """The passes, the failures and the runs of each case, by position."""
        passes, failures, others = (self.by_case(self.verdicts == one) for one in (PASSED, FAILED, UNDECIDED))
        return passes, failures, passes + failures + others

    def read[T](self, key: Hashable, query: Callable[[Reader], T]) -> T:
        """The answer to a further question about the same runs, which is asked once."""

        def ask() -> T:
            with self.store.read(self.evaluation, self.judges) as reader:
                return query(reader)

        return self.facts.get(key, ask)

    @property
    def has_output(self) -> NDArray[np.bool_]:
        """Whether there is something for people to judge."""

        def query(reader: Reader) -> NDArray[np.bool_]:
            found = reader.rows(
                f"SELECT run_id FROM {reader.stored_runs} WHERE status = 'completed' AND output NOT NULL"
            )
            return np.isin(np.arange(len(self)), self.rows_of(run_id for (run_id,) in found))

        return self.read("has output", query)


def index_of(store: Store, evaluation: Evaluation, judges: Sequence[JudgeRef], voters: list[JudgeRef]) -> RunIndex:
    """Files never change, so their names say whether the one in memory still holds."""
    key = (evaluation.suite, evaluation.name)
    files = [store.runs.paths(*key), *(store.scores.paths(*key, judge.digest) for judge in judges)]
    digests = tuple(tuple(judge.digest for judge in some) for some in (judges, voters))
    return store.memo.get(("index", key, digests), lambda: RunIndex(store, evaluation, judges, voters), files)
