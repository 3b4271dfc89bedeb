"""Making up for voters that were not heard. One fail decides a run, so without them failures are decided too often."""

from collections.abc import Sequence

from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.store import sql
from everdict_dagster.store.reader import Reader

_NEGLIGIBLE = 0.05


def failure_weight(reader: Reader, voters: Sequence[JudgeRef], passed: int, failed: int, stored: int) -> float | None:
    """Each undecided run is taken to pass as often as the fully heard runs that are like it as far as it was heard."""
    if not (voters and failed and passed + failed < stored):
        return 1.0
    digests = {judge.digest for judge in voters}
    patterns = reader.rows(
        f"""SELECT coalesce(heard, []), coalesce(failing, []), passed, count(*)
        FROM {reader.verdicts(voters)} LEFT JOIN (
            SELECT position, trial, list_sort(list(judge_digest)) AS heard,
                list_sort(list(judge_digest) FILTER (vote = 'fail')) AS failing
            FROM {reader.executions} WHERE vote != 'unknown' AND list_contains({sql.literals(digests)}, judge_digest)
            GROUP BY ALL
        ) USING (position, trial) WHERE status = 'completed' GROUP BY ALL"""
    )
    whole = [
        (set(failing), runs)
        for heard, failing, verdict, runs in patterns
        if set(heard) == digests and verdict is not None
    ]
    passes, failures, unknown = float(passed), float(failed), 0
    for heard, _, verdict, runs in patterns:
        if verdict is None and set(heard) != digests:
            if alike := sum(count for failing, count in whole if failing.isdisjoint(heard)):
                passes, failures = passes + runs * passed / alike, failures + runs * (1 - passed / alike)
            else:
                unknown += runs
    if unknown > _NEGLIGIBLE * (passes + failures + unknown):
        return None
    weight = passed / failed * failures / passes if passed else 1.0
    return 1.0 if weight > 1 - _NEGLIGIBLE else round(weight, 10)
