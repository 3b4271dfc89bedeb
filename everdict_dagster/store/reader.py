"""Questions about one evaluation. Only its own folders are listed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import duckdb
import numpy as np

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.records.base.json import dump
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import GRADERS, Execution, JudgeRef, Score, ScoreRecord
from everdict_dagster.records.data.traces import CUT_OFF, USER_COST, Usage
from everdict_dagster.records.results.scorecards import JudgeSpend, Problem
from everdict_dagster.store import sql, tables
from everdict_dagster.store.results import Key, Results
from everdict_dagster.store.work import WHOLE, Shard

_USAGE = "calls, input_tokens, output_tokens, known_usd, unpriced_calls"
_RUN_COLUMNS = """case_id, trial, run_id, position, status, case_digest, tags, duration_ms, tool_calls,
    if(calls > 0 AND unpriced_calls = 0, known_usd, NULL) AS usd"""
_EXECUTION_COLUMNS = """run_id, case_id, position, trial, judge_digest, vote, settled, measured, scores, reused,
    saved_usd, cut"""
_MOST_ROWS_COPIED = 20_000
"""A few rows are quicker to query from memory. Many are read in place, a few columns at a time."""


@contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as cause:
        raise StoreError(f"The store cannot be read: {cause}") from cause


class Reader:
    """The evaluation, under these judges, as it was when the reader was made."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        runs: Results,
        scores: Results,
        evaluation: Evaluation,
        judges: Sequence[JudgeRef] | None,
        only: str | None = None,
    ) -> None:
        """With None for `judges`, it is only good for what all judges have cost. `only` is a condition on cases."""
        self.connection, self.evaluation, self.judges = connection, evaluation, list(judges or ())
        key = (evaluation.suite, evaluation.name)
        # Scores first, so that the run of each is seen too.
        folders: list[Key] = [key] if judges is None else [(*key, judge.digest) for judge in judges]
        self._score_files = sql.sources(connection, scores, folders, "temp")
        self._run_files = sql.sources(connection, runs, [key], "temp")
        self._stored_scores = sql.union([self._score_files], scores.schema)
        self.stored_runs = sql.union([self._run_files], runs.schema)
        if only:
            self._stored_scores = f"(FROM {self._stored_scores} WHERE {only})"
            self.stored_runs = f"(FROM {self.stored_runs} WHERE {only})"

    @property
    def source(self) -> tuple[object, ...]:
        """Files never change, so of two readers of a whole evaluation with the same source, both say the same."""
        return self.evaluation, self.judges, self._run_files.paths, self._score_files.paths

    def arrays(self, query: str) -> dict[str, Any]:
        return {name: np.asarray(column) for name, column in self.connection.execute(query).fetchnumpy().items()}

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def temporary(self, name: str, query: str) -> str:
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
        return name

    def _census(self, stored: str, key: str) -> tuple[int, bool]:
        """The number of rows, and whether any two may share a key. Picking winners costs far more than this."""
        hashes = np.sort(self.arrays(f"SELECT hash({key}) AS key FROM {stored}")["key"])  # quicker than DISTINCT
        return len(hashes), bool((hashes[1:] == hashes[:-1]).any())

    @cached_property
    def _run_census(self) -> tuple[int, bool]:
        return self._census(self.stored_runs, "position, trial")

    @cached_property
    def runs(self) -> str:
        """A relation of the winning runs."""
        rows, contested = self._run_census
        query = f"SELECT {_RUN_COLUMNS} FROM {sql.winning_runs(self.stored_runs) if contested else self.stored_runs}"
        return self.temporary("runs", query) if contested or rows <= _MOST_ROWS_COPIED else f"({query})"

    @cached_property
    def executions(self) -> str:
        """A relation of the winning executions on the winning runs."""
        rows, contested = self._census(self._stored_scores, "position, trial, judge_digest")
        source = sql.winning_executions(self._stored_scores) if contested else self._stored_scores
        of_winners = f"SEMI JOIN {self.runs} USING (run_id)" if self._run_census[1] else ""
        query = self._with_distinct_metrics(f"SELECT {_EXECUTION_COLUMNS} FROM {source} {of_winners}")
        return self.temporary("executions", query) if contested or rows <= _MOST_ROWS_COPIED else f"({query})"

    def _with_distinct_metrics(self, query: str) -> str:
        """A case's grader may name its metric anything. One that another judge owns becomes `graders:NAME`."""
        graders = [judge.digest for judge in self.judges if judge.is_graders]
        owned = [f"{judge.metric}:" for judge in self.judges if not judge.is_graders]
        if not (graders and owned):
            return query
        taken = " OR ".join(f"starts_with(s.metric || ':', {sql.literal(name)})" for name in owned)
        renamed = f"struct_update(s, metric := if({taken}, '{GRADERS}:' || s.metric, s.metric))"
        scores = f"if(judge_digest = {sql.literal(graders[0])}, list_transform(scores, lambda s: {renamed}), scores)"
        return f"SELECT * REPLACE ({scores} AS scores) FROM ({query})"

    def verdicts(self, voters: Sequence[JudgeRef]) -> str:
        """A relation of the runs, each with `passed`."""
        digests = sql.literals(judge.digest for judge in voters)
        voting = "true" if list(voters) == self.judges else f"list_contains({digests}, judge_digest)"
        votes = f"(SELECT *, {len(voters)} AS voters FROM {self.executions} WHERE {voting})"
        return sql.verdicts(self.runs, votes, "position, trial")

    def finished_runs(self) -> set[tuple[int, int]]:
        """Positions and trials."""
        return set(self.rows(f"SELECT position, trial FROM {self.stored_runs} WHERE status != 'infra_failed'"))

    def run_ids(self, case_id: str | None = None, trial: int | None = None) -> list[str]:
        """In the dataset's order."""
        where = "true" if case_id is None else f"case_id = {sql.literal(case_id)}"
        where += "" if trial is None else f" AND trial = {trial:d}"
        return [
            run_id for (run_id,) in self.rows(f"SELECT run_id FROM {self.runs} WHERE {where} ORDER BY position, trial")
        ]

    def run_index(self) -> dict[str, dict[int, str]]:
        """Run ids by case and trial."""
        index: dict[str, dict[int, str]] = {}
        for case_id, trial, run_id in self.rows(
            f"SELECT case_id, trial, run_id FROM {self.runs} ORDER BY position, trial"
        ):
            index.setdefault(case_id, {})[trial] = run_id
        return index

    def unjudged(self, judge: JudgeRef, shard: Shard = WHOLE, *, failed_too: bool = False) -> set[str]:
        """The ids of the runs on which this judge has work to do; with `failed_too`, also those that it gave up on."""
        done = "settled AND (measured OR shown_key IS NULL)" if failed_too else "settled"
        result = self.connection.execute(
            f"""SELECT run_id FROM {self.runs} ANTI JOIN (
                FROM {self._stored_scores} WHERE {done} AND judge_digest = {sql.literal(judge.digest)}
            ) USING (run_id) WHERE (position + trial) % {shard.of:d} = {shard.number:d}"""
        )
        return {run_id for batch in iter(lambda: result.fetchmany(8192), []) for (run_id,) in batch}

    def files_with_no_gap(self) -> list[str]:
        """Those of the runs and of the judges that can be asked, if none of those judges has work to do."""
        digests = {judge.digest for judge in self.judges if not judge.is_recorded}
        if not digests:
            return []
        [(is_whole,)] = self.rows(
            f"""SELECT count(*) = {len(digests)} * (SELECT count(*) FROM {self.runs})
            FROM {self.executions} SEMI JOIN {self.runs} USING (run_id)
            WHERE settled AND {sql.among("judge_digest", map(sql.literal, digests))}"""
        )
        scores = [path for path in self._score_files.paths if path.split("/")[-2] in digests]
        return [*self._run_files.paths, *scores] if is_whole else []

    def tried_runs(self) -> set[str]:
        """The ids of those that any of the judges has had a try at."""
        return {run_id for (run_id,) in self.rows(f"SELECT DISTINCT run_id FROM {self.executions}")}

    def is_scored(self) -> bool:
        """Whether it has all its runs, and each judge has had a try at each."""
        [(executions,)] = self.rows(f"SELECT count(*) FROM {self.executions}")
        return bool(executions == self.evaluation.runs * len(self.judges))

    def pending(self) -> int:
        """How many runs and scores are absent or will be tried again."""
        final = "status != 'infra_failed'" if self.evaluation.harness else "true"  # an import cannot be run again
        [(done,)] = self.rows(
            f"""SELECT (SELECT count(*) FROM {self.runs} WHERE {final})
                + (SELECT count(*) FROM {self.executions} WHERE settled)"""
        )
        return self.evaluation.runs * (1 + len(self.judges)) - int(done)

    def run_statuses(self) -> dict[str, int]:
        return dict(self.rows(f"SELECT status, count(*) FROM {self.runs} GROUP BY ALL"))

    def runs_digest(self) -> str:
        [(mixed,)] = self.rows(f"SELECT coalesce(bit_xor(md5_number(run_id)), 0) FROM {self.runs}")
        return f"{mixed:032x}"

    def tool_calls(self) -> int:
        [(count,)] = self.rows(f"SELECT sum(tool_calls) FROM {self.runs}")
        return int(count or 0)

    def harness_usage(self) -> Usage:
        """All that was spent, on runs that were replaced too."""
        return self._usage(self.stored_runs, "run_id")

    def user_usage(self) -> Usage:
        """The simulated user's, which only the traces hold."""
        if self.evaluation.user is None:
            return Usage()
        shape = sql.literal(dump([{USER_COST: dict.fromkeys(_USAGE.split(", "), "BIGINT") | {"known_usd": "DOUBLE"}}]))
        runs = f"SELECT DISTINCT run_id, from_json(trace, {shape}) AS events FROM {self.stored_runs}"
        events = f"SELECT run_id, unnest(events) AS event FROM ({runs})"
        costs = f"SELECT run_id, unnest(event.{USER_COST}) FROM ({events})"
        return self._usage(f"(SELECT run_id, sum(COLUMNS(* EXCLUDE run_id)) FROM ({costs}) GROUP BY run_id)", "run_id")

    def judge_usage(self) -> Usage:
        return self._usage(self._stored_scores, "execution_id")

    def _usage(self, stored: str, key: str) -> Usage:
        once = f"SELECT DISTINCT {key}, {_USAGE} FROM {stored} WHERE calls > 0"
        [(calls, tokens_in, tokens_out, usd, unpriced)] = self.rows(
            f"SELECT sum(COLUMNS(* EXCLUDE {key})) FROM ({once})"
        )
        # Rounded, since a parallel sum's last digits vary and an unchanged scorecard must come out the same.
        return Usage(calls or 0, tokens_in or 0, tokens_out or 0, round(usd or 0.0, 10), unpriced or 0)

    def judge_spend(self) -> JudgeSpend:
        [(reused, saved, unknown, cut)] = self.rows(
            f"""SELECT count(nullif(reused, false)), sum(saved_usd), count(*) - count(saved_usd),
                count(nullif(len(cut), 0)) FROM {self.executions}"""
        )
        return JudgeSpend.of(self.judge_usage()).replace(
            reused=reused, saved_usd=None if unknown else round(saved or 0.0, 10), cut=cut
        )

    def cut_off_runs(self) -> int:
        # Inside a JSON string the quotes would be escaped, so no answer's text can match.
        mark = sql.literal(f'"message":"The reply {CUT_OFF} ')
        [(count,)] = self.rows(
            f"""SELECT count(DISTINCT run_id) FROM (FROM {self.stored_runs} WHERE calls > 0 AND contains(trace, {mark}))
            SEMI JOIN {self.runs} USING (run_id)"""
        )
        return int(count)

    def problems(self) -> list[Problem]:
        rows = self.rows(
            f"""SELECT source, reason, count(*) AS runs, min(case_id), left(arg_min(detail, case_id), 2000) FROM (
                SELECT DISTINCT run_id, 'agent' AS source, status AS reason, case_id, error AS detail
                FROM (FROM {self.stored_runs} WHERE status != 'completed')
                SEMI JOIN (FROM {self.runs} WHERE status != 'completed') USING (run_id)
                UNION ALL
                SELECT NULL, s.metric, s.reason, case_id, s.detail
                FROM (SELECT case_id, unnest(scores) AS s FROM {self.executions} WHERE NOT measured)
                WHERE s.status != 'measured'
            ) GROUP BY source, reason ORDER BY runs DESC, source, reason"""
        )
        return [
            Problem(source=source, reason=reason, count=count, case_id=case_id, detail=detail or "")
            for source, reason, count, case_id, detail in rows
        ]

    def score_records(self) -> list[ScoreRecord]:
        rows = self.rows(f"SELECT case_id, trial, run_id, scores FROM {self.executions} ORDER BY position, trial")
        return [
            ScoreRecord(case_id, trial, run_id, Score(**score))
            for case_id, trial, run_id, scores in rows
            for score in scores
        ]

    def run_results(self, voters: list[JudgeRef]) -> dict[str, tuple[bool | None, list[Score]]]:
        """Each run's verdict and scores, by its id."""
        order = f"list_position({sql.literals(judge.digest for judge in self.judges)}, judge_digest)"
        rows = self.rows(
            f"""SELECT run_id, any_value(passed), flatten(list(scores ORDER BY {order}))
            FROM {self.verdicts(voters)} v LEFT JOIN {self.executions} USING (run_id) GROUP BY run_id"""
        )
        return {run_id: (passed, [Score(**score) for score in scores or ()]) for run_id, passed, scores in rows}

    def whole_executions(self) -> dict[tuple[str, str], Execution]:
        """The winning ones with all that they kept, by run id and judge's digest."""
        result = self.connection.execute(
            f"SELECT * EXCLUDE created_at FROM {sql.winning_executions(self._stored_scores)}"
        )
        names = [name for name, *_ in result.description]
        rows = (dict(zip(names, values, strict=True)) for values in result.fetchall())
        return {(row["run_id"], row["judge_digest"]): tables.execution_of(row) for row in rows}
