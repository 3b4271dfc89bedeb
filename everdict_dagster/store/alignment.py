"""What calibrating leaves behind: the looks at a suite's test cases, and the replies that drafts were paid for."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa
from pydantic import TypeAdapter

from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data.scores import Execution, JudgeRef
from everdict_dagster.records.results.looks import Look
from everdict_dagster.store.parquet import Row, rows_of
from everdict_dagster.store.store import Store
from everdict_dagster.store.tables import INTEGER, TEXT, TEXTS, TIME

_STAMP = {"commit": INTEGER, "created_at": TIME}
_LOOKS = pa.schema(_STAMP | {"key": TEXT, "how": TEXT, "judges": TEXTS, "runs": INTEGER})
_DRAFTS = pa.schema(_STAMP | {"judge_id": TEXT, "judge_digest": TEXT, "execution": TEXT})


@cache
def _executions() -> TypeAdapter[Execution]:
    return TypeAdapter(Execution)


class AlignmentLogs:
    """Apart from the scores, so that no scorecard, view or version knows of a draft."""

    def __init__(self, store: Store, suite: str) -> None:
        self._looks = store.log(f"test_looks/{check_name('a suite', suite)}", _LOOKS)
        self._drafts = store.log(f"draft_verdicts/{suite}", _DRAFTS)

    def looks(self) -> list[Look]:
        rows = rows_of(self._looks.table())
        return [Look(at=row["created_at"], how=row["how"], judges=row["judges"], runs=row["runs"]) for row in rows]

    def add_look(self, key: str, how: str, judges: Sequence[str], runs: int) -> None:
        """`key` stands for all that was seen. To see the same again teaches nothing, and is no further look."""

        def unless_seen(table: pa.Table) -> tuple[list[Row], None]:
            row = {"key": key, "how": how, "judges": list(judges), "runs": runs}
            return [] if key in table["key"].to_pylist() else [row], None

        self._looks.commit(unless_seen)

    def executions(self, judge_id: str) -> list[tuple[str, Execution]]:
        """Of every draft of this judge, each with the draft's digest."""
        rows = self._drafts.table().select(["judge_id", "judge_digest", "execution"]).to_pylist()
        own = (row for row in rows if row["judge_id"] == judge_id)
        return [(row["judge_digest"], _executions().validate_json(row["execution"])) for row in own]

    def keep(self, judge: JudgeRef, executions: Sequence[Execution]) -> None:
        texts = [_executions().dump_json(execution).decode() for execution in executions]
        rows = [{"judge_id": judge.id, "judge_digest": judge.digest, "execution": text} for text in texts]
        self._drafts.commit(lambda _: (rows, None))
