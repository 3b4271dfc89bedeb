"""What runs can be told apart by: their columns, scores, tools and texts. Each answer is by run id."""

from dataclasses import dataclass, field

from everdict_dagster.records.base.json import Json, dump, load_stored
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.data.traces import TOOL_ERROR
from everdict_dagster.store import sql
from everdict_dagster.store.reader import Reader

EXCERPT_CHARS = 400
_SAMPLED_RUNS = 200


@dataclass(slots=True)
class ToolUse:
    names: list[str] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)
    """Each with the tool that gave it."""


def of_case(reader: Reader, pointer: str) -> dict[str, Json]:
    """What a JSON Pointer finds in each run's case."""
    found = reader.rows(
        f"SELECT run_id, case_json->{sql.literal(pointer)} AS value FROM {reader.stored_runs} WHERE value NOT NULL"
    )
    return {run_id: load_stored(value) for run_id, value in found}


def some_cases(reader: Reader) -> list[dict[str, Json]]:
    """Enough to tell which columns they have."""
    return [
        load_stored(case)
        for (case,) in reader.rows(f"SELECT case_json FROM {reader.stored_runs} LIMIT {_SAMPLED_RUNS}")
    ]


def of_run(reader: Reader, column: str) -> dict[str, Json]:
    return dict(reader.rows(f"SELECT run_id, {column} FROM {reader.runs}"))


def scores_of(reader: Reader, metric: str) -> dict[str, Score]:
    """Without their details."""
    found = reader.rows(
        f"""SELECT run_id, s.value, s.passed, s.label, s.status
        FROM (SELECT run_id, unnest(scores) AS s FROM {reader.executions}) WHERE s.metric = {sql.literal(metric)}"""
    )
    return {
        run_id: Score(metric, value, passed, label, status=status) for run_id, value, passed, label, status in found
    }


def faults(reader: Reader) -> list[tuple[str, str, str, bool, str]]:
    """Each score that failed or was not measured: its run, judge's digest, metric, whether it was measured, and why."""
    return reader.rows(
        f"""SELECT run_id, judge_digest, s.metric, s.status = 'measured',
            left(coalesce(s.detail, s.reason, ''), {EXCERPT_CHARS})
        FROM (SELECT run_id, judge_digest, unnest(scores) AS s FROM {reader.executions})
        WHERE NOT s.passed OR s.status != 'measured'"""
    )


def errors(reader: Reader) -> dict[str, str]:
    return dict(
        reader.rows(f"SELECT run_id, coalesce(error, '') FROM {reader.stored_runs} WHERE status != 'completed'")
    )


def tool_use(reader: Reader) -> dict[str, ToolUse]:
    shape = dump([dict.fromkeys(("kind", "id", "name", "output"), "VARCHAR") | {"ok": "BOOLEAN"}])
    is_error = f"e.kind = 'tool_result' AND (NOT e.ok OR regexp_matches(e.output, {sql.literal(TOOL_ERROR.pattern)}))"
    found = reader.rows(
        f"""SELECT run_id, list_transform(
            list_filter(from_json(trace, '{shape}'), lambda e: e.kind = 'tool_call' OR {is_error}),
            lambda e: [e.id, e.name, if(e.kind = 'tool_result', left(e.output, {EXCERPT_CHARS}), NULL)])
        FROM {reader.stored_runs} WHERE tool_calls > 0"""
    )
    uses = {}
    for run_id, events in found:
        use, names = ToolUse(), {}
        for call_id, name, error in events:
            if error is None:
                names[call_id] = name  # an id may be used again
                use.names.append(name)
            else:
                use.errors.append((name or names.get(call_id, "a tool"), error))
        uses[run_id] = use
    return uses


def excerpts(reader: Reader) -> dict[str, dict[str, Json]]:
    """The start of each run's texts, and its measures."""
    result = reader.connection.execute(
        f"""SELECT run_id, left(case_json->>'task', {EXCERPT_CHARS}) AS task,
            left(output->>'$', {EXCERPT_CHARS}) AS output, error, status, tags, duration_ms, tool_calls,
            if(calls > 0 AND unpriced_calls = 0, known_usd, NULL) AS usd
        FROM {reader.stored_runs}"""
    )
    names = [name for name, *_ in result.description[1:]]
    return {run_id: dict(zip(names, values, strict=True)) for run_id, *values in result.fetchall()}


def mentioning(reader: Reader, text: str) -> set[str]:
    """The runs that have the text in their case, their trace or a judge's reason, in any letter case."""
    plain, in_json = (f"lower({sql.literal(one)})" for one in (text, dump(text)[1:-1]))
    said = ", ".join(f"trace->>'$[*].{key}'" for key in ("text", "output", "message", "name", "args"))
    case = ", ".join(f"case_json->>'{key}'" for key in ("task", "expected", "tags", "input", "metadata"))
    texts = f"list_concat([case_id, error, output->>'$', {case}], {said})"
    # The stored JSON is searched first, since parsing is slow. It alone would also find the names of its own fields.
    found = reader.rows(
        f"""SELECT run_id FROM {reader.stored_runs} WHERE CASE
            WHEN contains(lower(concat(case_json, trace, output)), {in_json}) OR contains(lower(error), {plain})
            THEN contains(lower(array_to_string({texts}, chr(10))), {plain}) ELSE false END
        UNION SELECT run_id FROM (SELECT run_id, unnest(scores) AS s FROM {reader.executions})
        WHERE contains(lower(s.detail), {plain})"""
    )
    return {run_id for (run_id,) in found}
