import json

import numpy as np
import pandas as pd
import pytest

from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.samples import builtin, metric


@pytest.fixture
def bring(folder):
    folder.suite()

    def imported(file, content, **options):
        written = folder.write(file, json.dumps(content).encode() if isinstance(content, dict) else content)
        return folder.open().import_runs("s", written, **{"name": "e"} | options)

    return imported


def verdicts(card):
    return card.verdict.passed, card.verdict.failed, card.verdict.undecided


def result(test, column, passed, **rest):
    return {
        "testIdx": test,
        "promptIdx": column,
        "provider": {"id": f"model-{column}"},
        "prompt": {"raw": f"Answer q{test}", "label": "Answer {{question}}"},
        "vars": {"question": f"q{test}", "expected": "a"},
        "response": {"output": "a", "tokenUsage": {"prompt": 5, "completion": 2}, "cost": 0.5},
        "success": passed,
        "score": 0.5,
        "namedScores": {"tone": 0},
    } | rest


def promptfoo(*results):
    return {"evalId": "e", "results": {"version": 3, "results": list(results)}}


def test_promptfoos_providers_are_imported_one_at_a_time_with_the_same_cases(folder, bring):
    both = promptfoo(result(1, 1, False), result(0, 0, True), result(1, 0, True), result(0, 1, True))
    with pytest.raises(InputError, match=r"(?s)several providers.*variant=0 \(model-0.*variant=1 \(model-1"):
        bring("p.json", both)
    assert verdicts(bring("p.json", both, name="a", where={"variant": "0"})) == (2, 0, 0)
    assert verdicts(bring("p.json", both, name="b", where={"provider": "model-1"})) == (1, 1, 0)
    assert folder.rows("SELECT DISTINCT case_id, task, expected FROM cases ORDER BY 1") == [
        ("0", "q0", "a"),
        ("1", "q1", "a"),
    ]
    assert folder.rows("SELECT DISTINCT answer, input_tokens, usd FROM runs") == [("a", 5, 0.5)]


def test_promptfoos_repeats_are_trials_and_its_errors_are_not_failures(folder, bring):
    outage = result(1, 0, False, vars=result(0, 0, True)["vars"], response=None, error="429", failureReason=2)
    card = bring("p.jsonl", [result(0, 0, True), outage])
    assert (card.cases, verdicts(card), card.pending) == (1, (1, 0, 1), 0)
    assert folder.rows("SELECT error FROM runs WHERE trial = 1") == [("429",)]


def test_deepeval_tests_pass_by_their_own_result_whatever_their_metrics(folder, bring):
    bias = {"name": "Bias", "score": 0, "threshold": 0.5, "success": True}
    wrong = {"name": "Truth", "score": 0.2, "threshold": 0.5, "success": False, "reason": "made up"}
    asked = {"input": "q", "actualOutput": "a", "success": False}
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "ho", "toolsCalled": [{"name": "b"}]}]
    tests = [
        asked | {"success": True, "metricsData": [bias], "toolsCalled": [{"name": "a", "output": "r"}]},
        asked | {"metricsData": [wrong], "retrievalContext": ["c"]},
        asked | {"metricsData": [{"name": "Truth", "success": False, "error": "429"}]},
    ]
    run = {"testCases": tests, "conversationalTestCases": [{"turns": turns, "success": True}]}
    card = bring("d.json", {"testRunData": run})
    assert verdicts(card) == (2, 1, 1)
    assert (metric(card, "Bias").direction, metric(card, "Truth").direction) == ("lower_is_better", "higher_is_better")
    tools = "SELECT case_id, kind, name FROM events WHERE kind LIKE 'tool%' ORDER BY case_id, seq"
    assert folder.rows(tools) == [("0", "tool_call", "a"), ("0", "tool_result", "a"), ("3", "tool_call", "b")]
    assert folder.rows("SELECT case_id, evidence->'contexts' AS found FROM runs WHERE found NOT NULL") == [
        ("1", '["c"]')
    ]


@pytest.mark.parametrize("as_cell", [list, np.array, json.dumps])
def test_a_ragas_table_has_its_passages_apart_and_scores_that_do_not_vote(folder, bring, as_cell):
    passages = ["It's nine.\nSharp", 'Say "ten"' * 20]
    row = {"user_input": "q", "retrieved_contexts": as_cell(passages), "response": "a", "context_recall": 0.0}
    card = bring("r.csv", pd.DataFrame([row]).to_csv(index=False).encode())
    assert (metric(card, "context_recall").mean, card.verdict.failed) == (0, 0)
    assert folder.rows("SELECT task, (evidence->'contexts')::VARCHAR[] FROM runs JOIN cases USING (case_id)") == [
        ("q", passages)
    ]


def test_azures_results_and_conversations(folder, bring):
    turns = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a", "context": "c"}]
    scores = {"fluency": 2.0, "gpt_fluency": 2.0, "fluency_result": "fail", "fluency_threshold": 3}
    scored = {f"outputs.fluency.{key}": value for key, value in scores.items()}
    rows = [
        {"inputs.query": "q", "inputs.response": "a", "inputs.context": "c"},
        {"inputs.conversation": {"messages": turns}},
    ]
    card = bring("a.json", {"rows": [row | scored for row in rows], "metrics": {}})
    assert (verdicts(card), [summary.metric for summary in card.metrics]) == ((0, 2, 0), ["fluency"])
    assert folder.rows("SELECT DISTINCT task, answer, evidence->'contexts' FROM runs JOIN cases USING (case_id)") == [
        ("q", "a", '["c"]')
    ]


@pytest.mark.parametrize(("column", "name"), [("Score", "score"), ("Score.Human", "human")])
def test_a_score_column_fails_its_run(bring, column, name):
    card = bring("s.csv", f"Question,Response,{column}\nq,a,0\nr,a,1\n")
    assert (verdicts(card), metric(card, name).count) == ((1, 1, 0), 2)


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ("Frage,response\nq,a\n", "no task.*: 1"),
        ("task,response,score\nq,a,good\n", "'score' that are not numbers"),
        ("task,response,tools_called\nq,a,refund\n", "tool calls is not a list"),
    ],
)
def test_what_a_table_lacks_is_reported(bring, table, warning):
    with pytest.warns(EverdictWarning, match=warning):
        bring("t.csv", table)


def test_an_output_that_is_a_models_reply_shows_its_calls(folder):
    call = {"type": "tool_use", "id": "1", "name": "refund", "input": {}}
    outputs = [[call], {"role": "assistant", "content": [call]}, json.dumps([{"role": "assistant", "content": [call]}])]
    folder.suite().imported([{"task": "q", "output": output} for output in outputs])
    assert folder.rows("SELECT tool_calls FROM runs") == [(1,)] * 3


def test_columns_that_differ_between_trials_belong_to_the_run(folder):
    rows = [
        {"id": "a", "task": "q", "output": "x", "expected": "x", "tags": ["all", "hot"], "heat": 1, "a/b": None},
        {"id": "a", "task": "q", "output": "x", "expected": "y", "tags": ["cold", "all"], "heat": 0, "a/b": None},
    ]
    card = folder.suite(builtin("answer-match")).imported(rows)
    assert [(part.tag, part.passed, part.failed) for part in card.slices] == [
        ("all", 1, 1),
        ("cold", 0, 1),
        ("hot", 1, 0),
    ]
    assert folder.rows("SELECT tags, expected, metadata FROM cases") == [(["all"], None, '{"a/b":null}')]
    assert folder.rows("SELECT expected, metadata->>'heat' FROM runs ORDER BY trial") == [("x", "1"), ("y", "0")]
