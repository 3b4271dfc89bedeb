"""A pairwise judge's pairs. They are results of the candidate, in a folder for each baseline and judge."""

import duckdb

from everdict_dagster.records.data.evaluations import Evaluation, now
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.store.parquet import Row
from everdict_dagster.store.results import Key


def key_of(baseline: Evaluation, candidate: Evaluation, judge: JudgeRef) -> Key:
    return candidate.suite, candidate.name, baseline.name, judge.digest


def pair_row(baseline: Evaluation, candidate: Evaluation, judge: JudgeRef, pair: Pair, usage: Usage) -> Row:
    return {
        "suite": candidate.suite,
        "evaluation": candidate.name,
        "baseline": baseline.name,
        "judge_id": judge.id,
        "judge_version": judge.version,
        "judge_digest": judge.digest,
        "execution_id": new_id(),
        **pair.model_dump(by_alias=False),
        "calls": usage.calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "known_usd": usage.known_usd,
        "unpriced_calls": usage.unpriced_calls,
        "created_at": now(),
    }


def winning(stored: str) -> str:
    """One for each two runs and judge: the earliest that is measured, else the latest. It has the cost of all tries."""
    pair = "PARTITION BY suite, run_id, baseline_run_id, judge_digest"
    costs = dict.fromkeys(("calls", "input_tokens", "output_tokens", "unpriced_calls"), "BIGINT") | {
        "known_usd": "DOUBLE"
    }
    sums = ", ".join(f"(sum({name}) OVER ({pair}))::{kind} AS {name}" for name, kind in costs.items())
    return f"""(SELECT * REPLACE ({sums}) FROM (SELECT DISTINCT * FROM {stored}) QUALIFY 1 = row_number() OVER (
        {pair} ORDER BY outcome = 'unmeasured', epoch_us(created_at) * if(outcome = 'unmeasured', -1, 1)))"""


def read(connection: duckdb.DuckDBPyConnection, stored: str) -> tuple[list[Pair], Usage]:
    names, pairs, cost = list(Pair.model_fields), [], Usage()
    query = f"SELECT {', '.join(names)}, calls, known_usd, unpriced_calls FROM {winning(stored)} ORDER BY execution_id"
    for *values, calls, usd, unpriced in connection.execute(query).fetchall():
        pairs.append(Pair(**dict(zip(names, values, strict=True))))
        cost.add(Usage(calls, 0, 0, usd, unpriced))
    return pairs, cost
