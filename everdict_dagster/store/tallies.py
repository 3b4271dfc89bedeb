"""Summing an evaluation's runs and scores by case. DuckDB reads and decides; NumPy sums by position."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.outcomes import MEASURES, Floats, MetricOutcome, Outcomes, Tally, Verdicts
from everdict_dagster.records.results.scorecards import WorstCase
from everdict_dagster.store import sql
from everdict_dagster.store.memo import Memo
from everdict_dagster.store.reader import Reader
from everdict_dagster.store.votes import failure_weight

_WORST_CASES = 10
_MOST_RUNS_KEPT = 2000


class _Cases:
    """The cases that have runs, in the dataset's order."""

    def __init__(self, positions: NDArray[np.int64]) -> None:
        self.positions = np.flatnonzero(np.bincount(positions))

    def sum(self, positions: NDArray[np.int64], values: Any = None) -> Floats:
        length = int(self.positions[-1]) + 1 if len(self.positions) else 0
        return np.bincount(positions, values, length)[self.positions].astype(float)


def _voters(reader: Reader, chosen: Sequence[str] | None) -> list[JudgeRef]:
    """A judge votes unless it is known to give no pass or fail: one that never answered may have."""
    voters = [
        judge
        for judge in reader.judges
        if judge.gives_verdict is not False and (chosen is None or judge.id in chosen or judge.metric in chosen)
    ]
    if all(judge.gives_verdict for judge in voters):
        return voters
    silent = reader.rows(
        f"""SELECT judge_digest FROM {reader.executions} GROUP BY ALL
        HAVING bool_or(vote = 'abstain') AND NOT bool_or(vote IN ('pass', 'fail'))"""
    )
    return [judge for judge in voters if (judge.digest,) not in silent]


def kept_outcomes(
    memo: Memo, reader: Reader, chosen_voters: Sequence[str] | None, *, with_ids: bool = True
) -> Outcomes:
    """Of a whole evaluation. A small one's are kept, since its scorecard is often followed by a comparison."""
    evaluation = reader.evaluation
    if evaluation.runs > _MOST_RUNS_KEPT:
        return outcomes(reader, chosen_voters, with_ids=with_ids)
    key = (evaluation.suite, evaluation.name)
    return memo.get(key, lambda: outcomes(reader, chosen_voters), (reader.source, chosen_voters))


def outcomes(reader: Reader, chosen_voters: Sequence[str] | None, *, with_ids: bool = True) -> Outcomes:
    """Only a comparison needs the cases' ids and digests, which take most of the memory."""
    voters = _voters(reader, chosen_voters)
    measures = ", ".join(
        f"coalesce(if(status = 'completed', {column}, NULL), -1) AS {column}" for column in MEASURES.values()
    )
    runs = reader.arrays(f"""SELECT position, coalesce(passed::TINYINT, -1) AS passed, status = 'failed' AS crashed,
        status = 'infra_failed' AS spoiled, {measures} FROM {reader.verdicts(voters)}""")
    positions = runs["position"]
    cases = _Cases(positions)
    ids, digests = _identities(reader) if with_ids else ([], [])
    tagged = reader.rows(
        f"SELECT tag, list(position) FROM (SELECT position, unnest(tags) AS tag FROM {reader.runs}) GROUP BY tag"
    )
    counts = cases.sum(positions)
    tags = {tag: cases.positions.searchsorted(np.unique(where)).tolist() for tag, where in sorted(tagged)}
    of_some_trials = [tag for tag, where in tagged if len(where) != counts[tags[tag]].sum()]
    passed, failed = int((runs["passed"] == 1).sum()), int((runs["passed"] == 0).sum())
    metrics, silent = _metrics(reader, cases)
    return Outcomes(
        evaluation=reader.evaluation,
        judges=reader.judges,
        voters=voters,
        case_ids=ids,
        case_digests=digests,
        runs=counts,
        passed=cases.sum(positions, runs["passed"] == 1),
        failed=cases.sum(positions, runs["passed"] == 0),
        metrics=metrics,
        unsettled=_unsettled(reader, dict(zip(cases.positions.tolist(), ids, strict=True))) if with_ids else {},
        crashed=int(runs["crashed"].sum()),
        spoiled=int(runs["spoiled"].sum()),
        silent=silent,
        failure_weight=failure_weight(reader, voters, passed, failed, len(positions)),
        measures={name: _measure(cases, positions, runs[column]) for name, column in MEASURES.items()},
        tags=tags,
        tagged_trials=_tagged_trials(reader, voters, of_some_trials) if of_some_trials else {},
    )


def _tagged_trials(reader: Reader, voters: list[JudgeRef], tags: list[str]) -> dict[str, Verdicts]:
    """An imported row has its own tags, so a case's trials may differ in them."""
    rows = reader.rows(
        f"""SELECT tag, list(runs ORDER BY position), list(passes ORDER BY position), list(fails ORDER BY position)
        FROM (
            SELECT tag, position, count(*) AS runs, count(*) FILTER (passed) AS passes,
                count(*) FILTER (NOT passed) AS fails
            FROM (SELECT position, passed, unnest(list_distinct(tags)) AS tag FROM {reader.verdicts(voters)})
            WHERE list_contains({sql.literals(tags)}, tag) GROUP BY ALL)
        GROUP BY tag"""
    )
    return {tag: Verdicts(*(np.array(column, float) for column in columns)) for tag, *columns in rows}


def _unsettled(reader: Reader, ids: dict[int, str]) -> dict[str, list[str]]:
    metrics = {judge.digest: judge.metric for judge in reader.judges}
    rows = reader.rows(f"SELECT judge_digest, list(position) FROM {reader.executions} WHERE NOT settled GROUP BY ALL")
    return {metrics[digest]: [ids[position] for position in positions] for digest, positions in rows}


def _identities(reader: Reader) -> tuple[list[str], list[str]]:
    found = reader.arrays(f"SELECT position, case_id, case_digest FROM {reader.runs} ORDER BY position, trial")
    firsts = np.flatnonzero(np.diff(found["position"], prepend=-1))
    return found["case_id"][firsts].tolist(), found["case_digest"][firsts].tolist()


def _measure(cases: _Cases, positions: NDArray[np.int64], values: Floats) -> MetricOutcome:
    """A negative value stands for one that is not known."""
    positions, values = positions[values >= 0], values[values >= 0]
    lowest, highest = (float(values.min()), float(values.max())) if len(values) else (None, None)
    tally = Tally(cases.sum(positions, values), runs := cases.sum(positions), runs)
    return MetricOutcome(tally, "lower_is_better", len(values), lowest=lowest, highest=highest, unbounded=True)


def _metrics(reader: Reader, cases: _Cases) -> tuple[dict[str, MetricOutcome], list[JudgeRef]]:
    """With the judges that measured nothing."""
    found = _scores_by_metric(reader) if reader.judges else {}
    metrics: dict[str, MetricOutcome] = {}
    silent = []
    for judge in reader.judges:
        own = {name: _metric(cases, judge, name, scores) for name, scores in found.items() if scores.of == judge.digest}
        if not any(metric.count for metric in own.values()):
            silent.append(judge)
        nothing = np.zeros(len(cases.positions))
        metrics |= own or {judge.metric: MetricOutcome(Tally(nothing, nothing, nothing), judge.direction, 0)}
    return metrics, silent


@dataclass(frozen=True)
class _Scores:
    """One metric's."""

    of: str
    """The digest of its judge."""
    columns: dict[str, Any]
    labels: dict[str, int]


def _scores_by_metric(reader: Reader) -> dict[str, _Scores]:
    """Texts are slow to fetch or to group by, so a metric comes as its name's hash, and a judge as a number."""
    scores = f"(SELECT position, judge_digest, unnest(scores) AS s FROM {reader.executions})"
    digests = sorted({judge.digest for judge in reader.judges})
    listed = ", ".join(map(sql.literal, digests))
    columns = reader.arrays(
        f"""SELECT hash(s.metric) AS metric, enum_code(judge_digest::ENUM({listed})) AS judge, position,
            s.value IS NOT NULL AS measured, coalesce(s.value, 0) AS value, coalesce(s.weight, 1) AS weight,
            coalesce(s.passed::TINYINT, -1) AS passed, s.label IS NOT NULL AS labelled FROM {scores}"""
    )
    hashes, judges = columns.pop("metric"), columns.pop("judge")
    overall = sql.literals({judge.metric for judge in reader.judges})
    known = reader.rows(f"SELECT hash(name), name, NULL FROM unnest({overall}) names(name) ORDER BY 1")
    if columns.pop("labelled").any() or not np.isin(hashes, np.array([row[0] for row in known], np.uint64)).all():
        known = reader.rows(f"SELECT hash(s.metric), s.metric, histogram(s.label) FROM {scores} GROUP BY 2 ORDER BY 1")
    places = np.array([row[0] for row in known], np.uint64).searchsorted(hashes).astype(np.min_scalar_type(len(known)))
    order, counts = np.argsort(places, kind="stable"), np.bincount(places, minlength=len(known))
    found = {}
    for (_, name, labels), count, end in zip(known, counts, np.cumsum(counts), strict=True):
        if count:
            rows = order[end - count : end]
            own = {key: column[rows] for key, column in columns.items()}
            found[name] = _Scores(digests[judges[rows].min()], own, labels or {})
    return dict(sorted(found.items()))


def _metric(cases: _Cases, judge: JudgeRef, name: str, scores: _Scores) -> MetricOutcome:
    measured, every_pass = scores.columns["measured"], scores.columns["passed"]
    positions, values, weights, passes = (
        scores.columns[column][measured] for column in ("position", "value", "weight", "passed")
    )
    tally = Tally(
        cases.sum(positions, values * weights), cases.sum(positions, weights), cases.sum(positions), judge.is_pooled
    )
    direction = judge.direction_of(name)
    lowest, highest = (float(values.min()), float(values.max())) if len(values) else (None, None)
    is_binary = len(values) > 0 and bool(((values == 0) | (values == 1)).all())
    return MetricOutcome(
        tally,
        direction,
        len(values),
        len(measured) - len(values),
        int((every_pass == 1).sum()),
        int((every_pass == 0).sum()),
        lowest,
        highest,
        is_binary and (not judge.is_scaled or ":milestone:" in name),
        judge.unbounded or direction != judge.direction,
        scores.labels,
        pass_rate=_pass_rate(cases, positions[passes >= 0], passes[passes >= 0]),
        varying=_varying(cases, positions, values) if tally.trial_counts.max(initial=0) > 1 else 0,
    )


def _pass_rate(cases: _Cases, positions: NDArray[np.int64], passes: Floats) -> float | None:
    return Tally(cases.sum(positions, passes), runs := cases.sum(positions), runs).mean


def _varying(cases: _Cases, positions: NDArray[np.int64], values: Floats) -> int:
    squares, total = cases.sum(positions, values**2), cases.sum(positions, values)
    return int((~np.isclose(squares * cases.sum(positions), total**2, rtol=1e-9, atol=1e-12)).sum())


def worst_cases(reader: Reader, whole: Outcomes) -> list[WorstCase]:
    """The cases that fail most, each with the reason of its first failing run."""
    places = [
        place for place in np.argsort(-whole.failed / whole.runs, kind="stable")[:_WORST_CASES] if whole.failed[place]
    ]
    if not places:
        return []
    positions = _Cases(reader.arrays(f"SELECT position FROM {reader.runs}")["position"]).positions[places].tolist()
    chosen = f"position IN ({', '.join(map(str, positions))})"
    voting = sql.literals(judge.digest for judge in whole.voters)
    rows = reader.rows(
        f"""SELECT position, case_id, left(case_json->>'task', 500), left(coalesce(error, reasons), 1000)
        FROM (FROM {reader.stored_runs} WHERE {chosen}) SEMI JOIN (FROM {reader.runs} WHERE {chosen}) USING (run_id)
        LEFT JOIN (
            SELECT run_id, string_agg(s.metric || ': ' || coalesce(s.detail, 'failed'), chr(10) ORDER BY s.metric)
                AS reasons
            FROM (SELECT run_id, unnest(scores) AS s FROM {reader.executions}
                WHERE {chosen} AND vote = 'fail' AND list_contains({voting}, judge_digest))
            WHERE NOT s.passed GROUP BY run_id
        ) USING (run_id)
        WHERE status = 'failed' OR reasons IS NOT NULL ORDER BY trial DESC"""
    )
    first = {position: rest for position, *rest in rows}
    return [
        WorstCase(
            case_id=first[position][0],
            task=first[position][1],
            failed=whole.failed[place],
            runs=whole.runs[place],
            reason=first[position][2],
        )
        for place, position in zip(places, positions, strict=True)
    ]
