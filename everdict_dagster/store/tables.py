"""The columns of each table, and how records become rows. This is the store format: see docs/store.md."""

import pyarrow as pa

from everdict_dagster.records.base.json import Json, dump, load_stored
from everdict_dagster.records.data.cases import Case, case_digest
from everdict_dagster.records.data.evaluations import Evaluation, now
from everdict_dagster.records.data.runs import UNOBSERVED, Run, new_id
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score
from everdict_dagster.records.data.traces import Usage, message, of_kind
from everdict_dagster.store.parquet import Row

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


def _usage_columns(usage: Usage) -> Row:
    return {
        "calls": usage.calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "known_usd": usage.known_usd,
        "unpriced_calls": usage.unpriced_calls,
    }


_NO_USAGE = _usage_columns(Usage())


def case_row(case: Case) -> Row:
    return {"case_id": case.id, "tags": case.tags, "case_json": dump(case.to_json())}


def case_of(case_json: str) -> Case:
    return Case.model_validate(load_stored(case_json))


def run_key(evaluation: Evaluation, run: Run) -> Row:
    return {
        "suite": evaluation.suite,
        "evaluation": evaluation.name,
        "case_id": run.case.id,
        "trial": run.trial,
        "run_id": run.id,
        "position": run.position,
    }


def run_row(evaluation: Evaluation, run: Run) -> Row:
    """A run holds its case, so that judging reads one stream and joins nothing."""
    case = run.case.to_json()
    whose = case | {"user": run.user_digest} if run.user_digest else case
    steps = [event for event in run.trace if event["kind"] != "message"]
    return {
        **run_key(evaluation, run),
        "status": run.status,
        "error": run.error,
        "case_digest": case_digest(whose) if run.has_fixed_task else "",
        "tags": run.case.tags,
        "case_json": dump(case),
        "output": None if run.output is None else dump(run.output),
        "trace": dump(run.trace),
        "snapshot": None if run.snapshot is None else dump(run.snapshot),
        "evidence": None if run.evidence is None else dump(run.evidence),
        "graded": dump(run.graded) if run.graded else None,
        "duration_ms": run.duration_ms,
        "tool_calls": len(of_kind(steps, "tool_call")) if steps else 0,
        **(_usage_columns(Usage.of_trace(steps)) if steps else _NO_USAGE),
        "created_at": now(),
    }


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


def as_stored(run: Run, row: Row) -> Run:
    """What `run_of` gives for its row. Text reads back as it is, but any other value may not, such as NaN."""
    case, given = run.case, run.case.model_fields_set
    stored_fields = 2 + (case.expected is not None) + bool(case.tags) + bool(case.metadata)  # defaults are left out
    if len(given) != stored_fields or not (given <= _TEXT_FIELDS or case.is_plain):
        return run_of(row)
    is_only_text = (
        type(run.output) is str
        and run.trace == [message("user", run.case.task), message("assistant", run.output)]
        and run.evidence in (None, _ONLY_AN_ANSWER)
        and (run.snapshot, run.graded, run.duration_ms) == (None, [], None)
    )
    return run if is_only_text else run_of(row, run.case)


def execution_row(key: Row, judge: JudgeRef, execution: Execution) -> Row:
    """All of an execution's scores are one row, so that they are stored, and win, together."""
    is_measured = execution.measured
    return {
        **key,
        "execution_id": new_id(),
        "judge_id": judge.id,
        "judge_version": judge.version,
        "judge_digest": judge.digest,
        "scores": execution.scores,
        "vote": execution.vote(judge),
        "settled": is_measured or execution.settled,
        "measured": is_measured,
        "skipped": execution.skipped,
        "raw": execution.raw,
        "stderr": execution.stderr,
        "model": execution.model,
        "latency_ms": execution.latency_ms,
        "cut": execution.cut,
        "trace": None if execution.trace is None else dump(execution.trace),
        "exchanges": execution.exchanges,
        "shown_key": execution.shown_key,
        "reused": execution.reused or (execution.saved.calls > 0 and execution.usage.calls == 0),
        "saved_usd": execution.saved.usd,
        **_usage_columns(execution.usage),
        "created_at": now(),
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
