"""The columns of each table, and how records become rows. This is the store format: see docs/store.md."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from everdict_dagster.records.base.json import Json, dump, load_stored
from everdict_dagster.records.data.cases import Case, case_digest
from everdict_dagster.records.data.evaluations import Evaluation, now
from everdict_dagster.records.data.runs import UNOBSERVED, Run, new_id
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score
from everdict_dagster.records.data.traces import Usage, message, of_kind
from everdict_dagster.store.parquet import Row
from everdict_dagster.store.stretches import Columns, row_at

FORMAT = 2

TEXT, INTEGER, NUMBER, FLAG, TIME = (pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us", "UTC"))


def list_of(kind: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", kind))  # Parquet's own name, so a table reads back with an equal schema


TEXTS = list_of(TEXT)

_RUN_KEY = {"suite": TEXT, "evaluation": TEXT, "case_id": TEXT, "trial": INTEGER, "run_id": TEXT}
_USAGE = {
    "calls": INTEGER,
    "input_tokens": INTEGER,
    "output_tokens": INTEGER,
    "known_usd": NUMBER,
    "unpriced_calls": INTEGER,
}


def _log(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({"commit": INTEGER, "created_at": TIME, **columns})


VERSIONS = _log(kind=TEXT, id=TEXT, version=TEXT, digest=TEXT, spec=TEXT)
VERSION_TAGS = _log(kind=TEXT, id=TEXT, version=TEXT, tags=TEXTS)
TOKENS = _log(hash=TEXT, access=TEXT)
EVALUATIONS = _log(suite=TEXT, evaluation=TEXT, header=TEXT)  # a row with no header prunes the evaluation
BASELINES = _log(suite=TEXT, evaluation=TEXT, promoted=FLAG)
SCORECARDS = _log(suite=TEXT, evaluation=TEXT, voter_digests=TEXTS, scorecard=TEXT)
WORK = _log(event=TEXT, worker=TEXT, owner=TEXT, at=NUMBER, claims=TEXTS, account=TEXT, usd=NUMBER, tokens=INTEGER)
EXTENTS = _log(suite=TEXT, evaluation=TEXT, extent=TEXT, cases=INTEGER, runs=INTEGER, trials=INTEGER)
ALERTS = _log(key=TEXT, seen=INTEGER)
SAMPLES = _log(suite=TEXT, evaluation=TEXT, run_id=TEXT)
ARRIVALS = _log(suite=TEXT, evaluation=TEXT, arrival=TEXT)
OPENED_FILES = _log(suite=TEXT, evaluation=TEXT, path=TEXT, fingerprint=TEXT)
JUDGE_CLASSES = _log(id=TEXT, name=TEXT, weight=NUMBER, description=TEXT, suite=TEXT, harness_id=TEXT, retired=FLAG)
JUDGMENTS = _log(
    id=TEXT,
    **_RUN_KEY,
    subject=TEXT,
    harness_id=TEXT,
    harness_version=TEXT,
    item_key=TEXT,
    item_pointer=TEXT,
    item_rank=INTEGER,
    item_value=TEXT,
    verdict=TEXT,
    reason=TEXT,
    judge_class_id=TEXT,
    principal_kind=TEXT,
    principal_id=TEXT,
    participant_id=TEXT,
    supersedes=TEXT,
    copy_file=TEXT,
    settles=FLAG,
    value=pa.float64(),
    label=TEXT,
    grade=pa.float64(),
    modes=TEXTS,
    teaches=FLAG,
)

SUITE_LOGS = {
    "evaluations": EVALUATIONS,
    "scorecards": SCORECARDS,
    "other_scorecards": SCORECARDS,
    "work": WORK,
    "extents": EXTENTS,
    "baselines": BASELINES,
    "alerts": ALERTS,
    "samples": SAMPLES,
    "arrivals": ARRIVALS,
    "opened_files": OPENED_FILES,
}

CASES = pa.schema({"case_id": TEXT, "tags": TEXTS, "case_json": TEXT})

RUNS = pa.schema(
    {
        **_RUN_KEY,
        "position": INTEGER,
        "status": TEXT,
        "error": TEXT,
        "case_digest": TEXT,
        "tags": TEXTS,
        "case_json": TEXT,
        "output": TEXT,
        "trace": TEXT,
        "snapshot": TEXT,
        "evidence": TEXT,
        "graded": TEXT,
        "duration_ms": NUMBER,
        "tool_calls": INTEGER,
        **_USAGE,
        "created_at": TIME,
    }
)

_SCORE = pa.struct(
    {
        "metric": TEXT,
        "value": NUMBER,
        "passed": FLAG,
        "label": TEXT,
        "weight": NUMBER,
        "detail": TEXT,
        "status": TEXT,
        "reason": TEXT,
        "retryable": FLAG,
    }
)

EXECUTIONS = pa.schema(
    {
        **_RUN_KEY,
        "position": INTEGER,
        "execution_id": TEXT,
        "judge_id": TEXT,
        "judge_version": TEXT,
        "judge_digest": TEXT,
        "scores": list_of(_SCORE),
        "vote": TEXT,
        "settled": FLAG,
        "measured": FLAG,
        "skipped": FLAG,
        "raw": TEXT,
        "stderr": TEXT,
        "model": TEXT,
        "latency_ms": NUMBER,
        "cut": TEXTS,
        "trace": TEXT,
        "exchanges": list_of(pa.struct({"key": TEXT, "reply": TEXT, "content_type": TEXT, "usd": NUMBER})),
        "shown_key": TEXT,
        "reused": FLAG,
        "saved_usd": NUMBER,
        **_USAGE,
        "created_at": TIME,
    }
)

PREFERENCES = pa.schema(
    {
        **_RUN_KEY,
        "baseline": TEXT,
        "baseline_trial": INTEGER,
        "baseline_run_id": TEXT,
        "execution_id": TEXT,
        **dict.fromkeys(("judge_id", "judge_version", "judge_digest", "outcome", "basis"), TEXT),
        **dict.fromkeys(("winner", "reason", "swapped_winner", "swapped_reason", "problem"), TEXT),
        "settled": FLAG,
        **_USAGE,
        "created_at": TIME,
    }
)


def _usage_columns(usages: Sequence[Usage]) -> Columns:
    return {
        "calls": [usage.calls for usage in usages],
        "input_tokens": [usage.input_tokens for usage in usages],
        "output_tokens": [usage.output_tokens for usage in usages],
        "known_usd": [usage.known_usd for usage in usages],
        "unpriced_calls": [usage.unpriced_calls for usage in usages],
    }


def _dumped(values: Iterable[Json]) -> list[str | None]:
    return [None if value is None else dump(value) for value in values]


def case_row(case: Case) -> Row:
    return {"case_id": case.id, "tags": case.tags, "case_json": dump(case.to_json())}


def case_of(case_json: str) -> Case:
    return Case.model_validate(load_stored(case_json))


def run_keys(evaluation: Evaluation, runs: Sequence[Run]) -> Columns:
    return {
        "suite": [evaluation.suite] * len(runs),
        "evaluation": [evaluation.name] * len(runs),
        "case_id": [run.case.id for run in runs],
        "trial": [run.trial for run in runs],
        "run_id": [run.id for run in runs],
        "position": [run.position for run in runs],
    }


def run_columns(evaluation: Evaluation, runs: Sequence[Run]) -> Columns:
    """A run holds its case, so that judging reads one stream and joins nothing."""
    cases = [run.case.to_json() for run in runs]
    steps = [[event for event in run.trace if event["kind"] != "message"] for run in runs]
    no_usage = Usage()
    return {
        **run_keys(evaluation, runs),
        "status": [run.status for run in runs],
        "error": [run.error for run in runs],
        "case_digest": list(map(_case_digest, runs, cases, strict=True)),
        "tags": [run.case.tags for run in runs],
        "case_json": _dumped(cases),
        "output": _dumped([run.output for run in runs]),
        "trace": _dumped([run.trace for run in runs]),
        "snapshot": _dumped([run.snapshot for run in runs]),
        "evidence": _dumped([run.evidence for run in runs]),
        "graded": _dumped([run.graded or None for run in runs]),
        "duration_ms": [run.duration_ms for run in runs],
        "tool_calls": [len(of_kind(events, "tool_call")) if events else 0 for events in steps],
        **_usage_columns([Usage.of_trace(events) if events else no_usage for events in steps]),
        "created_at": [now()] * len(runs),
    }


def _case_digest(run: Run, case: dict[str, Json]) -> str:
    if not run.has_fixed_task:
        return ""
    return case_digest(case | {"user": run.user_digest} if run.user_digest else case)


RUN_FIELDS = [
    *("run_id", "position", "trial", "case_json", "status", "error", "duration_ms"),
    *("case_digest", "trace", "output", "snapshot", "evidence", "graded"),
]
"""The columns that `run_of` reads."""
_TEXT_FIELDS, _ONLY_AN_ANSWER = {"id", "task", "expected", "tags"}, {UNOBSERVED: True}


def run_of(row: Row, case: Case | None = None) -> Run:
    """Whoever has the row's case spares reading it again."""
    return Run(
        case=case or case_of(row["case_json"]),
        trace=load_stored(row["trace"]),
        output=row["output"] and load_stored(row["output"]),
        status=row["status"],
        error=row["error"],
        snapshot=row["snapshot"] and load_stored(row["snapshot"]),
        evidence=row["evidence"] and load_stored(row["evidence"]),
        graded=load_stored(row["graded"]) if row["graded"] else [],
        duration_ms=row["duration_ms"],
        position=row["position"],
        trial=row["trial"],
        has_fixed_task=row["case_digest"] != "",
        id=row["run_id"],
    )


def as_stored(run: Run, columns: Columns, place: int) -> Run:
    """What `run_of` gives for its row. Text reads back as it is, but any other value may not, such as NaN."""
    case, given = run.case, run.case.model_fields_set
    stored_fields = 2 + (case.expected is not None) + bool(case.tags) + bool(case.metadata)  # defaults are left out
    if len(given) != stored_fields or not (given <= _TEXT_FIELDS or case.is_plain):
        return run_of(row_at(columns, place))
    is_only_text = (
        type(run.output) is str
        and run.trace == [message("user", case.task), message("assistant", run.output)]
        and run.evidence in (None, _ONLY_AN_ANSWER)
        and (run.snapshot, run.graded, run.duration_ms) == (None, [], None)
    )
    return run if is_only_text else run_of(row_at(columns, place), case)


def execution_columns(keys: Columns, judge: JudgeRef, executions: Sequence[Execution]) -> Columns:
    """All of an execution's scores are one row, so that they are stored, and win, together."""
    measured = [one.measured for one in executions]
    return {
        **keys,
        "execution_id": [new_id() for _ in executions],
        "judge_id": [judge.id] * len(executions),
        "judge_version": [judge.version] * len(executions),
        "judge_digest": [judge.digest] * len(executions),
        "scores": [one.scores for one in executions],
        "vote": [one.vote(judge) for one in executions],
        "settled": [is_measured or one.settled for one, is_measured in zip(executions, measured, strict=True)],
        "measured": measured,
        "skipped": [one.skipped for one in executions],
        "raw": [one.raw for one in executions],
        "stderr": [one.stderr for one in executions],
        "model": [one.model for one in executions],
        "latency_ms": [one.latency_ms for one in executions],
        "cut": [one.cut for one in executions],
        "trace": _dumped([one.trace for one in executions]),
        "exchanges": [one.exchanges for one in executions],
        "shown_key": [one.shown_key for one in executions],
        "reused": [one.reused or (one.saved.calls > 0 and one.usage.calls == 0) for one in executions],
        "saved_usd": [one.saved.usd for one in executions],
        **_usage_columns([one.usage for one in executions]),
        "created_at": [now()] * len(executions),
    }


def execution_of(row: Row) -> Execution:
    return Execution(
        [Score(**score) for score in row["scores"]],
        **{name: row[name] for name in ("raw", "stderr", "latency_ms", "model", "skipped", "shown_key", "reused")},
        usage=Usage(**{name: row[name] for name in _USAGE}),
        cut=row["cut"],
        exchanges=[Exchange(**exchange) for exchange in row["exchanges"]],
        own_vote=row["vote"],
    )


REUSED_COLUMNS = "scores, vote, model, cut, exchanges, shown_key, if(unpriced_calls = 0, known_usd + saved_usd, NULL)"


def reusable_of(row: tuple[Json, ...]) -> Execution:
    scores, vote, model, cut, exchanges, shown_key, usd = row
    return Execution(
        [Score(**score) for score in scores],
        model=model,
        cut=cut,
        exchanges=[Exchange(**exchange) for exchange in exchanges],
        shown_key=shown_key,
        own_vote=vote,
        usage=Usage.of_call(0, 0, usd),
    )
