"""The views that users query. docs/views.md lists their columns, and `snapshot.py` makes what they read.

One names another as `main.NAME`, by which it is known to need it.
"""

from everdict_dagster.store import sql

_RUN = "suite, evaluation, case_id, trial, run_id"
_JUDGE = "judge_id, judge_version, judge_digest"
_COST = "calls, input_tokens, output_tokens, if(unpriced_calls = 0, known_usd, NULL) AS usd"
_SCORE = "s.metric, s.status, s.value, s.passed, s.label, s.reason, s.detail, s.weight, s.retryable"

_EVENT = """[{"kind": "VARCHAR", "t": "DOUBLE", "role": "VARCHAR", "text": "VARCHAR", "output": "VARCHAR",
    "message": "VARCHAR", "id": "VARCHAR", "name": "VARCHAR", "action": "VARCHAR", "args": "JSON", "ok": "BOOLEAN",
    "model": "VARCHAR", "attributes": "JSON",
    "cost": {"inputTokens": "BIGINT", "outputTokens": "BIGINT", "usd": "DOUBLE"}}]"""
_LABEL = """[{"key": "VARCHAR", "pointer": "VARCHAR", "yes": "BIGINT", "no": "BIGINT", "yesWeight": "DOUBLE",
    "totalWeight": "DOUBLE", "reasons": [{"reason": "VARCHAR"}], "grade": "DOUBLE"}]"""

_RUNS = "stored.winning_runs"
_CALLS = "stored.attempts"
_LATEST_SCORECARDS = """(FROM stored.scorecards
    QUALIFY 1 = row_number() OVER (PARTITION BY suite, evaluation ORDER BY commit DESC))"""
_VOTES = f"""(SELECT *, len(voter_digests) AS voters FROM stored.executions
    JOIN {_LATEST_SCORECARDS} USING (suite, evaluation) WHERE list_contains(voter_digests, judge_digest))"""
_SCORECARDS = """SELECT suite, evaluation, (scorecard->>'cases')::BIGINT AS cases, (scorecard->>'runs')::BIGINT AS runs,
    (scorecard->>'$.verdict.passed')::BIGINT AS passed, (scorecard->>'$.verdict.failed')::BIGINT AS failed,
    (scorecard->>'$.verdict.undecided')::BIGINT AS undecided,
    (scorecard->>'$.verdict.passRate')::DOUBLE AS pass_rate,
    (scorecard->>'$.verdict.stderr')::DOUBLE AS stderr, (scorecard->>'$.verdict.ci[0]')::DOUBLE AS ci_low,
    (scorecard->>'$.verdict.ci[1]')::DOUBLE AS ci_high, scorecard->>'$.gate.decision' AS decision,
    scorecard::JSON AS scorecard, created_at,
    commit = max(commit) OVER (PARTITION BY suite, evaluation) AS latest"""
_METADATA = "map_entries(coalesce(case_json->'metadata', '{}')::MAP(VARCHAR, JSON))"


def _agreed(value: str) -> str:
    return f"if(count(DISTINCT [{value}]) = 1, any_value({value}), NULL)"


def _in_every(lists: str) -> str:
    """The items that all the lists have, in the order of the first."""
    return f"list_reduce({lists}, lambda kept, other: list_filter(kept, lambda item: list_contains(other, item)))"


VIEWS = {
    "versions": "SELECT kind, id, version, spec::JSON AS spec, created_at FROM stored.versions",
    "baselines": "SELECT suite, evaluation, promoted, created_at FROM stored.baselines",
    "evaluations": """
        SELECT suite, evaluation, header->>'$.harness.id' AS harness_id,
            header->>'$.harness.version' AS harness_version, header->>'$.harness.gitRevision' AS git_revision,
            header->>'$.dataset.id' AS dataset_id, header->>'$.dataset.version' AS dataset_version,
            coalesce(extent.cases, (header->>'cases')::BIGINT) AS cases,
            coalesce(extent.runs, (header->>'runs')::BIGINT) AS runs,
            coalesce(extent.trials, (header->>'trials')::BIGINT) AS trials, (header->>'subset') IS NOT NULL AS subset,
            (header->>'importDigest') IS NOT NULL AS imported, evaluations.created_at,
            (extent.extent->>'taken') IS NOT NULL AS stopped_early
        FROM stored.evaluations LEFT JOIN (
            FROM stored.extents QUALIFY 1 = row_number() OVER (PARTITION BY suite, evaluation ORDER BY commit DESC)
        ) extent USING (suite, evaluation)""",
    # Each imported row brings its own columns. The case has those on which its trials agree.
    "cases": f"""
        SELECT suite, evaluation, case_id, arg_min(case_json->>'task', trial) AS task,
            {_agreed("case_json->>'expected'")} AS expected, {_in_every("list(tags ORDER BY trial)")} AS tags,
            arg_min(case_json->'messages', trial) AS messages, arg_min(case_json->'input', trial) AS input,
            {_agreed("case_json->'milestones'")} AS milestones,
            nullif(map_from_entries({_in_every(f"list({_METADATA} ORDER BY trial)")})::JSON, '{{}}') AS metadata
        FROM stored.varied_runs GROUP BY suite, evaluation, case_id
        UNION ALL
        SELECT suite, evaluation, case_id, case_json->>'task', case_json->>'expected', tags, case_json->'messages',
            case_json->'input', case_json->'milestones', nullif(map_from_entries({_METADATA})::JSON, '{{}}')
        FROM stored.first_trials""",
    "runs": f"""
        SELECT {_RUN}, status, error, output::JSON AS output, output->>'$' AS answer, tags, duration_ms,
            tool_calls, calls, input_tokens, output_tokens,
            if(calls > 0 AND unpriced_calls = 0, known_usd, NULL) AS usd, trace::JSON AS trace,
            snapshot::JSON AS snapshot, evidence::JSON AS evidence, created_at,
            case_json->>'expected' AS expected, case_json->'metadata' AS metadata
        FROM {_RUNS}""",
    "events": f"""
        SELECT {_RUN}, seq, e.kind, e.role, coalesce(e.text, e.output, e.message) AS text,
            coalesce(e.name, e.action) AS name, e.ok, e.model, e.cost.inputTokens AS input_tokens,
            e.cost.outputTokens AS output_tokens, e.cost.usd, e.t, e.id AS call_id, e.args, e.attributes
        FROM (
            SELECT {_RUN}, unnest(parsed) AS e, unnest(range(len(parsed))) AS seq
            FROM (SELECT {_RUN}, from_json(trace, '{_EVENT}') AS parsed FROM {_RUNS}))""",
    "scores": f"""
        SELECT {_RUN}, {_JUDGE}, {_SCORE}, reused, cut, created_at
        FROM (SELECT *, unnest(scores) AS s FROM stored.executions_by_version)""",
    "score_history": f"""
        SELECT {_RUN}, {_JUDGE}, {_SCORE}, execution_id, created_at
        FROM (SELECT *, unnest(scores) AS s FROM {_CALLS})""",
    "judge_calls": f"""
        SELECT {_RUN}, {_JUDGE}, execution_id, measured, model, raw, stderr, latency_ms, {_COST},
            cut, list_transform(exchanges, lambda exchange: exchange.reply) AS replies, trace::JSON AS trace, created_at
        FROM {_CALLS} WHERE NOT skipped AND NOT reused AND judge_version != 'recorded'""",
    "preferences": f"""
        SELECT {_RUN}, baseline, baseline_trial, baseline_run_id, {_JUDGE}, outcome, basis, winner, reason,
            swapped_winner, swapped_reason, problem, {_COST}, created_at
        FROM stored.pairs pair
        SEMI JOIN {_RUNS} run ON run.run_id = pair.run_id
        SEMI JOIN stored.evaluations kept ON kept.suite = pair.suite AND kept.evaluation = pair.baseline""",
    "verdicts": f"""
        SELECT {_RUN}, passed
        FROM {sql.verdicts(_RUNS, _VOTES, "run_id")}""",
    "judge_classes": """
        SELECT id, name, weight, description, suite, harness_id, retired FROM stored.judge_classes
        QUALIFY 1 = row_number() OVER (PARTITION BY id ORDER BY commit DESC)""",
    "judgment_history": """
        SELECT j.id, j.suite, j.evaluation, j.case_id, j.trial, j.run_id, j.harness_id, j.harness_version,
            j.item_key AS item, j.item_pointer, j.item_rank, j.item_value::JSON AS item_value, j.verdict, j.reason,
            c.name AS class, coalesce(c.weight, 1) AS weight, j.principal_kind, j.principal_id AS principal,
            j.participant_id AS participant, j.created_at, ending.id IS NULL AS live,
            if(ending.verdict IS NULL, NULL, ending.id) AS superseded_by, ending.created_at AS unregistered_at,
            coalesce(j.settles, false) AS settles, j.value, j.label,
            coalesce(j.grade, CASE j.verdict WHEN 'yes' THEN 1 WHEN 'no' THEN 0 END) AS share,
            coalesce(j.modes, []) AS modes, coalesce(j.teaches, false) AS teaches
        FROM stored.judgments j LEFT JOIN stored.judgments ending ON ending.supersedes = j.id
        LEFT JOIN main.judge_classes c ON c.id = j.judge_class_id WHERE j.verdict IS NOT NULL""",
    "judgments": "FROM main.judgment_history WHERE live",
    # A golden label points into no output.
    "judged_items": f"""
        SELECT {_RUN}, item, count_if(verdict = 'yes')::BIGINT AS yes, count_if(verdict = 'no')::BIGINT AS no,
            sum(coalesce(share, 0) * weight) AS yes_weight, sum(if(share IS NULL, 0, weight)) AS total_weight,
            coalesce(list(reason ORDER BY created_at) FILTER (reason IS NOT NULL), []) AS reasons,
            arg_max(verdict, created_at) FILTER (settles) AS settled,
            NULL::VARCHAR AS judged_set, NULL::DOUBLE AS grade
        FROM main.judgments GROUP BY {_RUN}, item
        UNION ALL
        SELECT id, NULL, case_id, NULL, NULL, l.key, coalesce(l.yes, 0), coalesce(l.no, 0), l.yesWeight, l.totalWeight,
            coalesce(list_transform(l.reasons, lambda said: said.reason), []), NULL, id || '@' || version, l.grade
        FROM (SELECT *, unnest(from_json(case_json->'$.judged.outputs[0].items', '{_LABEL}')) AS l
            FROM stored.judged_cases)
        WHERE l.pointer IS NULL""",
    "scorecards": f"{_SCORECARDS} FROM stored.scorecards",
    "other_scorecards": f"{_SCORECARDS} FROM stored.other_scorecards",
}
