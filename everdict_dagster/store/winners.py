"""The winning rows of many evaluations, as relations that stream.

A window that picks winners holds every row that it is given. So the losers, which are few, are found first: a few
evaluations at a time, and by their keys alone. A view then reads the files and passes over those rows.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import duckdb

from everdict_dagster.records.data.runs import new_id
from everdict_dagster.store import preferences, sql
from everdict_dagster.store.results import Key, Results

_EVALUATIONS_AT_ONCE = 16
_PLACE = "filename, file_row_number"
_RUN_WEIGHT, _CASE_WEIGHT = 32, 128
"""A join holds in memory the side with fewer rows, however long their texts. So a run counts as many scores.

So does a case, of which the planner expects a fifth to pass the filter on trials.
"""


def _batches(keys: Sequence[Key]) -> Iterator[Sequence[Key]]:
    return (keys[start : start + _EVALUATIONS_AT_ONCE] for start in range(0, len(keys), _EVALUATIONS_AT_ONCE))


class Stored:
    """One kind of results, by evaluation, as they were when this was made."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, results: Results, sizes: Mapping[Key, int]) -> None:
        """`sizes` has the evaluations, each with its number of runs."""
        self._connection, self._schema, self._sizes = connection, results.schema, sizes
        self._sources = {key: sql.sources(connection, results, [key]) for key in sizes}
        self.keys = [key for key, sources in self._sources.items() if sources.paths]

    def rows(self, keys: Sequence[Key] | None = None, *, numbered: bool = False, weight: int = 1) -> str:
        keys = self.keys if keys is None else keys
        size = weight * sum(self._sizes[key] for key in keys)
        return sql.union([self._sources[key] for key in keys], self._schema, numbered=numbered, size=size)

    def besides(self, keys: Iterable[Key]) -> list[Key]:
        return sorted(set(self.keys).difference(keys))

    def having(self, condition: str, keys: Sequence[Key], by: str = "") -> list[Key]:
        """Those of these evaluations that meet it, as a whole or in some group `by` a further column."""
        found: set[Key] = set()
        for batch in _batches(keys):
            query = f"SELECT DISTINCT suite, evaluation FROM {self.rows(batch)} GROUP BY suite, evaluation, {by}"
            found.update(self._connection.execute(f"{query} HAVING {condition}").fetchall())
        return sorted(found)

    def contested(self, *identities: str) -> list[Key]:
        """The evaluations in which two rows may be alike in one of these lists of columns."""
        return self.having(" OR ".join(f"count(DISTINCT hash({one})) < count(*)" for one in identities), self.keys)

    def losers(self, contested: Sequence[Key], winners: Callable[[str, Sequence[Key]], str]) -> str | None:
        """A table of their places. `winners` gets a relation of some evaluations' rows, and their keys."""
        if not contested:
            return None
        table = f"stored.losers_{new_id()}"
        self._connection.execute(f"CREATE TABLE {table} (filename VARCHAR, file_row_number BIGINT)")
        for batch in _batches(contested):
            rows = self.rows(batch, numbered=True)
            self._connection.execute(
                f"INSERT INTO {table} SELECT {_PLACE} FROM {rows} ANTI JOIN {winners(rows, batch)} USING ({_PLACE})"
            )
        return table

    def without(self, losers: str | None, keys: Sequence[Key] | None = None, weight: int = 1) -> str:
        rows = self.rows(keys, numbered=losers is not None, weight=weight)
        return f"(SELECT * EXCLUDE ({_PLACE}) FROM {rows} ANTI JOIN {losers} USING ({_PLACE}))" if losers else rows


class Winners:
    """Each method gives a relation."""

    def __init__(self, runs: Stored, scores: Stored, pairs: Stored) -> None:
        self._runs, self._scores, self._pairs = runs, scores, pairs

    @cached_property
    def _contested_runs(self) -> list[Key]:
        return self._runs.contested("position, trial")

    @cached_property
    def _losing_runs(self) -> str | None:
        return self._runs.losers(self._contested_runs, lambda rows, _: sql.winning_runs(rows))

    def runs(self) -> str:
        return self._runs.without(self._losing_runs, weight=_RUN_WEIGHT)

    @cached_property
    def _varied(self) -> list[Key]:
        """The evaluations with a case for which its first trial cannot stand."""
        several = sorted({*self._contested_runs, *self._runs.having("max(trial) > 0", self._runs.keys)})
        return self._runs.having("min(trial) > 0 OR min(hash(case_json)) < max(hash(case_json))", several, "case_id")

    def first_trials(self) -> str:
        """A run of each case, outside the evaluations of `varied_runs`."""
        runs = self._runs.without(self._losing_runs, self._runs.besides(self._varied), _CASE_WEIGHT)
        return f"(FROM {runs} WHERE trial = 0)"

    def varied_runs(self) -> str:
        return self._runs.rows(self._varied)

    @cached_property
    def _contested_scores(self) -> list[Key]:
        found = self._scores.contested("position, trial, judge_digest", "position, trial, judge_id, judge_version")
        return sorted({*found, *self._contested_runs}.intersection(self._scores.keys))

    def _executions_of(self, rows: str, keys: Sequence[Key]) -> str:
        runs = sql.winning_runs(self._runs.rows(keys))
        return f"(FROM {sql.winning_executions(rows)} SEMI JOIN {runs} USING (suite, evaluation, run_id))"

    def executions(self) -> str:
        """On the winning runs."""
        return self._scores.without(self._scores.losers(self._contested_scores, self._executions_of))

    def executions_by_version(self) -> str:
        """A judge version has more than one digest if its rubric or model is `latest` and has moved on."""

        def newest(rows: str, keys: Sequence[Key]) -> str:
            return f"""(FROM {self._executions_of(rows, keys)} QUALIFY 1 = row_number() OVER (
                PARTITION BY suite, evaluation, run_id, judge_id, judge_version ORDER BY created_at DESC))"""

        return self._scores.without(self._scores.losers(self._contested_scores, newest))

    def attempts(self) -> str:
        """Every execution, once."""
        losers = self._scores.losers(self._contested_scores, lambda rows, _: sql.each_once(rows, "execution_id"))
        return self._scores.without(losers)

    def pairs(self) -> str:
        """A winner bears the cost of the tries that lost, so it is not enough to leave those out."""
        contested = self._pairs.contested("run_id, baseline_run_id, judge_digest")
        plain = self._pairs.rows(self._pairs.besides(contested))
        return f"(FROM {plain} UNION ALL FROM {preferences.winning(self._pairs.rows(contested))})"
