"""What DuckDB reads from a store."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import duckdb

from everdict_dagster.records.base.once import MadeOnce
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import REPLY_KEY, UNREADABLE, Exchange, Execution, JudgeRef
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.store import preferences, sql, tables
from everdict_dagster.store.reader import Reader, naming_damage
from everdict_dagster.store.results import Key
from everdict_dagster.store.store import Store


class Queries:
    def __init__(self, store: Store) -> None:
        self._store = store

    @MadeOnce
    def _database(self) -> duckdb.DuckDBPyConnection:
        return sql.connect(self._store.files)

    def warm_up(self) -> None:
        """DuckDB takes a moment to start, which can pass while Python does other work."""
        threading.Thread(target=lambda: self._database).start()

    @contextmanager
    def read(
        self,
        evaluation: Evaluation,
        judges: Sequence[JudgeRef],
        cases: Collection[str] | None,
        positions: Collection[int] | None,
    ) -> Iterator[Reader]:
        only = None
        if cases is not None:
            only = sql.among("case_id", map(sql.literal, cases))
        elif positions is not None:
            only = sql.among("position", map(str, positions))
        with naming_damage(), self._database.cursor() as cursor:
            yield Reader(cursor, self._store.runs, self._store.scores, evaluation, judges, only)

    def cost(self, evaluation: Evaluation) -> Usage:
        """Of its agent, and of every judge that has ever scored it."""
        with naming_damage(), self._database.cursor() as cursor:
            reader = Reader(cursor, self._store.runs, self._store.scores, evaluation, None)
            spent = reader.harness_usage()
            spent.add(reader.user_usage())
            spent.add(reader.judge_usage())
        return spent

    def reusable(self, suite: str, names: Sequence[str], judge: JudgeRef) -> tuple[list[Execution], list[Exchange]]:
        """From these evaluations: its best settled execution for each thing shown, and any version's other replies."""
        if not any(self._store.scores.paths(suite, name) for name in names):
            return [], []
        with naming_damage(), self._database.cursor() as cursor:
            stored = sql.scan(cursor, self._store.scores, [(suite, name) for name in names], "temp")
            own = f"judge_digest = {sql.literal(judge.digest)} AND settled AND shown_key IS NOT NULL"
            executions = f"""SELECT {tables.REUSED_COLUMNS} FROM {stored} WHERE {own}
                QUALIFY 1 = row_number() OVER (PARTITION BY shown_key ORDER BY measured DESC, created_at, run_id)"""
            replies = f"""SELECT arg_min(exchange, (exchange.content_type = '{UNREADABLE}', created_at)) FROM (
                    SELECT unnest(exchanges) AS exchange, created_at FROM {stored}
                    WHERE judge_id = {sql.literal(judge.id)} AND NOT ({own})
                ) WHERE starts_with(exchange.key, '{REPLY_KEY}') GROUP BY exchange.key"""
            return (
                list(map(tables.reusable_of, cursor.execute(executions).fetchall())),
                [Exchange(**exchange) for (exchange,) in cursor.execute(replies).fetchall()],
            )

    def pairs(self, key: Key) -> tuple[list[Pair], Usage]:
        """What a pairwise judge has said of two evaluations, and what that cost."""
        with naming_damage(), self._database.cursor() as cursor:
            return preferences.read(cursor, sql.scan(cursor, self._store.preferences, [key], "temp"))

    def exchanges(self, suite: str, names: Collection[str], prefix: str) -> dict[str, str]:
        """The replies that these evaluations' scores hold under keys with this beginning."""
        with naming_damage(), self._database.cursor() as cursor:
            stored = sql.scan(cursor, self._store.scores, [(suite, name) for name in names], "temp")
            query = f"""SELECT exchange.key, exchange.reply FROM (SELECT unnest(exchanges) AS exchange FROM {stored})
                WHERE starts_with(exchange.key, {sql.literal(prefix)})"""
            return dict(cursor.execute(query).fetchall())

    def usual_cost(self, suite: str, judge_id: str) -> float | None:
        """What one run has cost with any version of the judge, lately."""
        with naming_damage(), self._database.cursor() as cursor:
            stored = sql.scan(
                cursor,
                self._store.scores,
                [(suite, name) for name in self._store.evaluation_names(suite)[-10:]],
                "temp",
            )
            query = f"SELECT avg(known_usd) FROM {stored} WHERE calls > 0 AND unpriced_calls = 0 AND judge_id = ?"
            cost: float | None = cursor.execute(query, [judge_id]).fetchall()[0][0]
            return cost
