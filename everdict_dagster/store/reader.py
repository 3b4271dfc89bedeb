"""Questions about one evaluation. Only its own folders are listed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import duckdb
import numpy as np

from everdict_dagster.records.errors import StoreError
from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.outcomes import Floats, MetricOutcome, Outcomes, Tally
from everdict_dagster.records.scorecards import JudgeSpend, Problem, WorstCase
from everdict_dagster.records.scores import JudgeRef, Score, ScoreRecord
from everdict_dagster.records.traces import Usage
from everdict_dagster.store import sql
from everdict_dagster.store.results import Results

_SUM_USAGE = "sum(calls), sum(input_tokens), sum(output_tokens), sum(known_usd), sum(unpriced_calls)"
_MEASURES = {"agent:usd": "usd", "agent:latency_ms": "duration_ms"}
_WORST_CASES = 10


def _measure(total: Floats, runs: Floats) -> MetricOutcome:
    means = total[runs > 0] / runs[runs > 0]
    lowest, highest = (float(means.min()), float(means.max())) if len(means) else (None, None)
    return MetricOutcome(
        Tally(total, runs), "lower_is_better", int(runs.sum()), lowest=lowest, highest=highest, unbounded=True
    )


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
        judges: Sequence[JudgeRef],
    ) -> None:
        self._connection, self._evaluation, self._judges = connection, evaluation, list(judges)
        key = (evaluation.suite, evaluation.name)
        self._stored_runs = sql.scan(connection, runs, [key], "temp")
        self._stored_scores = sql.scan(connection, scores, [(*key, judge.digest) for judge in judges], "temp")

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(query).fetchall()

    def _temporary(self, name: str, query: str) -> str:
        self._connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
        return name

    @cached_property
    def _runs(self) -> str:
        columns = "suite, evaluation, case_id, trial, run_id, position, status, case_digest, tags, duration_ms"
        columns += ", if(calls > 0 AND unpriced_calls = 0, known_usd, NULL) AS usd"
        return self._temporary("runs", f"SELECT {columns} FROM {sql.winning_runs(self._stored_runs)}")

    @cached_property
    def _executions(self) -> str:
        return self._temporary(
            "executions",
            f"""SELECT suite, evaluation, run_id, case_id, judge_digest, vote, settled, measured, scores,
                reused, saved_usd, len(cut) > 0 AS cut
            FROM {sql.winning_executions(self._stored_scores)} SEMI JOIN {self._runs} USING (run_id)""",
        )

    def finished_runs(self) -> set[tuple[str, int]]:
        return set(self._rows(f"SELECT case_id, trial FROM {self._stored_runs} WHERE status != 'infra_failed'"))

    def run_ids(self, case_id: str | None = None, trial: int | None = None) -> list[str]:
        """In the dataset's order."""
        where = "true" if case_id is None else f"case_id = {sql.literal(case_id)}"
        where += "" if trial is None else f" AND trial = {trial:d}"
        rows = self._rows(f"SELECT run_id FROM {self._runs} WHERE {where} ORDER BY position, trial")
        return [run_id for (run_id,) in rows]

    def run_index(self) -> dict[str, dict[int, str]]:
        """Run ids by case and trial."""
        index: dict[str, dict[int, str]] = {}
        for case_id, trial, run_id in self._rows(
            f"SELECT case_id, trial, run_id FROM {self._runs} ORDER BY position, trial"
        ):
            index.setdefault(case_id, {})[trial] = run_id
        return index

    def run_verdicts(self, voters: list[JudgeRef]) -> dict[str, tuple[str, bool | None, bool]]:
        """By run id: its case, its verdict, and whether it has an output that people could judge."""
        judgeable = (
            f"run_id IN (SELECT run_id FROM {self._stored_runs} WHERE status = 'completed' AND output IS NOT NULL)"
        )
        rows = self._rows(
            f"SELECT run_id, case_id, passed, {judgeable} FROM {self._verdicts(voters)} ORDER BY position, trial"
        )
        return {run_id: (case_id, passed, has_output) for run_id, case_id, passed, has_output in rows}

    def unjudged(self, judge: JudgeRef, shard: int = 0, shards: int = 1) -> set[str]:
        """The ids of the runs on which this judge still has work to do."""
        rows = self._rows(
            f"""SELECT run_id FROM {self._runs} ANTI JOIN (
                FROM {self._stored_scores} WHERE settled AND judge_digest = {sql.literal(judge.digest)}
            ) USING (run_id) WHERE (position + trial) % {shards:d} = {shard:d}"""
        )
        return {run_id for (run_id,) in rows}

    def pending(self) -> int:
        """How many runs and scores are absent or will be tried again."""
        [(done,)] = self._rows(
            f"""SELECT (SELECT count(*) FROM {self._runs} WHERE status != 'infra_failed')
                + (SELECT count(*) FROM {self._executions} WHERE settled)"""
        )
        return self._evaluation.runs * (1 + len(self._judges)) - int(done)

    def run_statuses(self) -> dict[str, int]:
        return dict(self._rows(f"SELECT status, count(*) FROM {self._runs} GROUP BY ALL"))

    def runs_digest(self) -> str:
        [(mixed,)] = self._rows(f"SELECT coalesce(bit_xor(md5_number(run_id)), 0) FROM {self._runs}")
        return f"{mixed:032x}"

    def tool_calls(self) -> int:
        [(count,)] = self._rows(f"SELECT sum(tool_calls) FROM {sql.winning_runs(self._stored_runs)}")
        return int(count or 0)

    def harness_usage(self) -> Usage:
        """All that was spent, on runs that were replaced too."""
        return self._usage(f"(FROM {self._stored_runs} WHERE calls > 0)", "run_id")

    def judge_usage(self) -> Usage:
        return self._usage(f"(FROM {self._stored_scores} WHERE calls > 0)", "execution_id")

    def judge_spend(self) -> JudgeSpend:
        [(reused, saved, unknown, cut)] = self._rows(
            f"""SELECT count(*) FILTER (reused), sum(saved_usd), count(*) FILTER (saved_usd IS NULL),
                count(*) FILTER (cut)
            FROM {self._executions}"""
        )
        return JudgeSpend.of(self.judge_usage()).replace(
            reused=reused, saved_usd=None if unknown else saved or 0.0, cut=cut
        )

    def _usage(self, stored: str, key: str) -> Usage:
        [sums] = self._rows(f"SELECT {_SUM_USAGE} FROM {sql.each_once(stored, key)}")
        return Usage(*(total or 0 for total in sums))

    def problems(self) -> list[Problem]:
        rows = self._rows(
            f"""SELECT source, reason, count(*) AS runs, min(case_id), left(arg_min(detail, case_id), 2000) FROM (
                SELECT 'agent' AS source, status AS reason, case_id, error AS detail FROM {self._stored_runs}
                SEMI JOIN {self._runs} USING (run_id) WHERE status != 'completed'
                QUALIFY 1 = row_number() OVER (PARTITION BY run_id)
                UNION ALL
                SELECT s.metric, s.reason, case_id, s.detail
                FROM (SELECT case_id, unnest(scores) AS s FROM {self._executions} WHERE NOT measured)
                WHERE s.status != 'measured'
            ) GROUP BY source, reason ORDER BY runs DESC, source, reason"""
        )
        return [
            Problem(source=source, reason=reason, count=count, case_id=case_id, detail=detail or "")
            for source, reason, count, case_id, detail in rows
        ]

    def score_records(self) -> list[ScoreRecord]:
        rows = self._rows(
            f"""SELECT r.case_id, trial, run_id, scores FROM {self._executions} JOIN {self._runs} r USING (run_id)
            ORDER BY position, trial"""
        )
        return [ScoreRecord(*run, Score(**score)) for *run, scores in rows for score in scores]  # type: ignore[call-arg]

    def _voters(self, chosen: Sequence[str] | None) -> list[JudgeRef]:
        """A judge votes unless it is known to give no pass or fail: one that never answered may have."""
        rows = self._rows(
            f"""SELECT judge_digest FROM {self._executions} GROUP BY ALL
            HAVING bool_or(vote = 'abstain') AND NOT bool_or(vote IN ('pass', 'fail'))"""
        )
        return [
            judge
            for judge in self._judges
            if judge.gives_verdict is not False
            and (judge.digest,) not in rows
            and (chosen is None or judge.id in chosen or judge.metric in chosen)
        ]

    def _verdicts(self, voters: list[JudgeRef]) -> str:
        suite, name = sql.literal(self._evaluation.suite), sql.literal(self._evaluation.name)
        digests = sql.literals(judge.digest for judge in voters)
        voting = f"(SELECT {suite} AS suite, {name} AS evaluation, {digests} AS voter_digests)"
        return sql.verdicts(self._runs, self._executions, voting)

    def outcomes(self, chosen_voters: Sequence[str] | None = None) -> Outcomes:
        voters = self._voters(chosen_voters)
        self._temporary("verdicts", f"FROM {self._verdicts(voters)}")
        measures = ", ".join(
            f"coalesce(sum({column}) FILTER (status = 'completed'), 0) AS {column}, "
            f"(count({column}) FILTER (status = 'completed'))::DOUBLE AS {column}_runs"
            for column in _MEASURES.values()
        )
        self._temporary(
            "cases",
            f"""SELECT row_number() OVER (ORDER BY min(position), case_id) - 1 AS place, case_id,
                min(case_digest) AS case_digest, arg_min(tags, trial) AS tags, count(*)::DOUBLE AS runs,
                (count(*) FILTER (passed))::DOUBLE AS passed, (count(*) FILTER (NOT passed))::DOUBLE AS failed,
                {measures}
            FROM verdicts GROUP BY case_id""",
        )
        cases = self._connection.execute("SELECT * EXCLUDE (tags) FROM cases ORDER BY place").fetchnumpy()
        tags = "SELECT tag, list(DISTINCT place) FROM (SELECT place, unnest(tags) AS tag FROM cases) GROUP BY tag"
        return Outcomes(
            evaluation=self._evaluation,
            judges=self._judges,
            voters=voters,
            case_ids=cases["case_id"].tolist(),
            case_digests=cases["case_digest"].tolist(),
            runs=np.asarray(cases["runs"]),
            passed=np.asarray(cases["passed"]),
            failed=np.asarray(cases["failed"]),
            metrics=self._metrics(len(cases["place"])),
            measures={name: _measure(cases[column], cases[f"{column}_runs"]) for name, column in _MEASURES.items()},
            tags=dict(sorted(self._rows(tags))),
        )

    def worst_cases(self) -> list[WorstCase]:
        """Call after `outcomes`. The cases that fail most, each with the reason of one failing run."""
        self._temporary(
            "worst",
            f"""SELECT case_id, place, failed, runs, arg_min(run_id, trial) AS run_id
            FROM (FROM cases WHERE failed > 0 ORDER BY failed / runs DESC, place LIMIT {_WORST_CASES})
            JOIN verdicts v USING (case_id) WHERE NOT v.passed GROUP BY ALL""",
        )
        rows = self._rows(
            f"""SELECT worst.case_id, left(case_json->>'task', 500), failed, runs, left(coalesce(error, (
                SELECT string_agg(s.metric || ': ' || coalesce(s.detail, 'failed'), chr(10) ORDER BY s.metric)
                FROM (SELECT unnest(scores) AS s FROM {self._executions} e
                    WHERE e.run_id = worst.run_id AND vote = 'fail')
                WHERE NOT s.passed)), 1000)
            FROM worst JOIN {self._stored_runs} USING (run_id)
            QUALIFY 1 = row_number() OVER (PARTITION BY run_id) ORDER BY failed / runs DESC, place"""
        )
        return [WorstCase(**dict(zip(WorstCase.model_fields, row, strict=True))) for row in rows]

    def run_results(self, voters: list[JudgeRef], cases: set[str] | None) -> dict[str, tuple[bool | None, list[Score]]]:
        """Each run's verdict and scores, by its id."""
        order = f"list_position({sql.literals(judge.digest for judge in self._judges)}, judge_digest)"
        rows = self._rows(
            f"""SELECT run_id, any_value(passed), flatten(list(scores ORDER BY {order}))
            FROM {self._verdicts(voters)} v LEFT JOIN {self._executions} USING (run_id)
            WHERE {"true" if cases is None else f"v.case_id IN (SELECT unnest({sql.literals(cases)}))"}
            GROUP BY run_id"""
        )
        return {run_id: (passed, [Score(**score) for score in scores or ()]) for run_id, passed, scores in rows}

    def _metrics(self, cases: int) -> dict[str, MetricOutcome]:
        scores = f"(SELECT case_id, judge_digest, unnest(scores, recursive := true) FROM {self._executions})"
        summaries = self._rows(
            f"""SELECT metric, min(judge_digest), count(value), count(*) - count(value), count(*) FILTER (passed),
                count(*) FILTER (NOT passed), min(value), max(value), coalesce(bool_and(value IN (0, 1)), false),
                histogram(label)
            FROM {scores} GROUP BY metric ORDER BY metric"""
        )
        names = [summary[0] for summary in summaries]
        sums = self._connection.execute(
            f"""SELECT list_position({sql.literals(names)}, metric) - 1 AS row, place,
                sum(value * coalesce(weight, 1)) AS total, sum(coalesce(weight, 1)) AS weight
            FROM {scores} JOIN cases USING (case_id) WHERE value IS NOT NULL GROUP BY metric, place"""
        ).fetchnumpy()
        total, weight = np.zeros((2, len(names), cases))
        total[sums["row"], sums["place"]] = sums["total"]
        weight[sums["row"], sums["place"]] = sums["weight"]

        metrics = {}
        for judge in self._judges:
            if not any(summary[1] == judge.digest for summary in summaries):
                metrics[judge.metric] = MetricOutcome(Tally(np.zeros(cases), np.zeros(cases)), judge.direction, 0)
            for row, (name, digest, *figures, labels) in enumerate(summaries):
                if digest == judge.digest:
                    tally = Tally(total[row], weight[row])
                    direction = judge.directions.get(name, judge.direction)
                    unbounded = judge.unbounded or direction != judge.direction
                    metrics[name] = MetricOutcome(tally, direction, *figures, unbounded=unbounded, labels=labels or {})  # type: ignore[misc]
        return metrics
