"""Judges that are Python functions."""

import asyncio
import functools
import json
import os
import threading
import urllib.request

import numpy as np
import pandas as pd
import pytest

from everdict_dagster import EverdictError, Score, record_usage, tool
from everdict_dagster.judges.function_results import Results
from everdict_dagster.records.data.scores import JudgeRef
from tests.support.function_judges import ROWS, imported, project_with
from tests.support.provider import KEY, Status
from tests.support.serving import serving


def scores(project, columns="coalesce(value::TEXT, reason)"):
    rows = project.connect().execute(f"SELECT metric, case_id, {columns} FROM scores ORDER BY ALL").fetchall()
    return {f"{metric.removeprefix('judge:')}/{case}": value for metric, case, value in rows}


def ask(url):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Good?"}]}).encode()
    with urllib.request.urlopen(f"{url}/chat/completions", body) as reply:
        return json.loads(reply.read())["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("returned", "threshold", "read"),
    [
        (np.True_, None, {"": (1, True)}),
        (False, 0, {"": (0, False)}),
        (0, None, {"": (0, None)}),
        (1, 1, {"": (1, True)}),
        (np.float32(0.25), 0.5, {"": (0.25, False)}),
        (np.nan, 0.5, {"": "unmeasured"}),
        (None, None, {"": "unmeasured"}),
        ([], None, {"": "unmeasured"}),
        (np.inf, None, {"": "invalid"}),
        ("False", None, {"": "invalid"}),
        ([True, False], None, {"": "invalid"}),
        (Score(0.5), None, {"": "invalid"}),
        (Score(value=1, passed="no"), None, {"": "invalid"}),
        (Score("tone", 0.9, False), 0.5, {"": (0.9, False)}),
        ((0.5, "half"), 0.5, {"": (0.5, True)}),
        ({"score": 0.5, "pass": False, "reason": "half"}, None, {"": (0.5, False)}),
        ({"short": True, "kind": False}, None, {"": (0, False), ":short": (1, True), ":kind": (0, False)}),
        ({"short": True, "kind": None}, None, {"": "unmeasured", ":short": (1, True), ":kind": "unmeasured"}),
        ({"name": 1, "value": 0}, None, {":name": (1, None), ":value": (0, None)}),
        ({"words": 12}, None, {":words": (12, None)}),
        ([Score(value=0.7), Score("words", 0)], 0.5, {"": (0.7, True), ":words": (0, None)}),
    ],
)
def test_what_is_returned_is_read_rightly(returned, threshold, read):
    found = Results(JudgeRef(id="j", version="1", digest="", kind="python"), threshold, str).read(returned)
    assert read == {
        one.metric.removeprefix("judge:j"): (one.value, one.passed) if one.status == "measured" else one.status
        for one in found
    }


def test_where_lower_is_better_the_threshold_is_a_ceiling():
    read = Results(JudgeRef(id="j", version="1", digest="", kind="python", direction="lower_is_better"), 2, str).read
    assert [read(returned)[0].passed for returned in (2, 3)] == [True, False]
    assert (read({"typos": 3})[0].value, read(True)[0].status) == (1, "invalid")


def test_a_function_gets_copies_of_what_it_names(folder):
    async def vandal(run, case, trace):
        trace.clear()
        case.metadata.clear()
        return run.case.id == "a"

    functions = {
        "vandal": vandal,
        "same": lambda output, /, expected, trace: output == expected and trace[-1]["text"] == output,
        "page": {
            "entrypoint": lambda source_page, more, params: source_page + more + len(params),
            "params": {"more": 2},
        },
        "any": lambda **given: given["input"] == given["task"] == given["case"].task and "contexts" not in given,
        "grounded": lambda contexts: True,
        "tools": lambda tool_calls: not tool_calls,
        "parts": lambda answer: {"letters": len(answer)},
    }
    project = project_with(folder, functions, {"verdict": ["same"]})
    card = imported(folder, project)
    absent = dict.fromkeys(["page/b", "grounded/a", "grounded/b", "tools/a", "tools/b"], "missing_evidence")
    ones = dict.fromkeys(["vandal/a", "same/a", "any/a", "any/b"], "1.0")
    rest = {"vandal/b": "0.0", "same/b": "0.0", "page/a": "10.0", "parts:letters/a": "5.0", "parts:letters/b": "5.0"}
    assert scores(project) == absent | ones | rest
    assert (card.verdict.passed, card.verdict.failed, card.pending) == (1, 1, 0)
    assert project.judges.preview("same", case_id="b").to_json()["context"]["expected"] == "Lima"


def test_a_function_may_dispatch_on_the_type_of_the_output(folder):
    @functools.singledispatch
    def right(output, expected):
        return output == expected

    right.register(list, lambda output, expected: expected in output)
    outputs = ["4", ["3", "4"], ["5"]]
    rows = folder.write("typed.jsonl", [{"task": "2+2?", "output": one, "expected": "4"} for one in outputs])
    verdict = project_with(folder, {"right": right}).import_runs("s", rows, name="e").verdict
    assert (verdict.passed, verdict.failed) == (2, 1)


def test_a_judge_that_is_added_scores_beside_one_that_has_finished(folder):
    functions = {"first": lambda output: True}
    imported(folder, project_with(folder, functions))
    project = project_with(folder, functions | {"late": lambda output, expected: output == expected})
    project.rejudge("s")
    assert scores(project) == {"first/a": "1.0", "first/b": "1.0", "late/a": "1.0", "late/b": "0.0"}


def test_what_a_function_adds_to_one_plain_case_is_in_no_other(folder):
    def adds(tags, metadata, case):
        was_empty = not (tags or metadata or case.tags or case.choices)
        metadata["seen"] = True
        for listed in (tags, case.tags, case.choices):
            listed.append("seen")
        return was_empty

    rows = folder.write("plain.jsonl", [{"task": f"Where is {number}?", "output": "Here."} for number in range(200)])
    assert project_with(folder, {"adds": adds}).import_runs("s", rows, name="e").verdict.passed == 200


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"entrypoint": lambda ouput: True}, "takes 'ouput', which no column or param fills.*'output'"),
        ({"entrypoint": lambda output, most=1: True, "params": {"mots": 2}}, "takes no 'mots'"),
        ({"entrypoint": "absent:function"}, "Cannot load absent:function"),
    ],
)
def test_a_mistake_is_refused_before_any_run(folder, spec, error):
    calls = []
    agent = {"id": "agent", "kind": "python", "entrypoint": lambda case: calls.append(case)}
    dataset = {"id": "d", "path": str(folder.write("cases.jsonl", [{"task": "Hi"}]))}
    suite = {"dataset": "d", "harnesses": ["agent"]}
    with pytest.raises(EverdictError, match=error):
        project_with(folder, {"j": spec}, suite, harnesses=[agent], datasets=[dataset]).evaluate("s")
    assert not calls


@pytest.mark.slow
def test_errors_and_timeouts_are_unmeasured_and_hold_no_secret(folder, monkeypatch, capsys):
    monkeypatch.setenv("SERVICE_KEY", KEY)
    release = threading.Event()

    def loud(output):
        print("Using", os.environ["SERVICE_KEY"])
        raise SystemExit(os.environ["SERVICE_KEY"])

    async def sleeps(output):
        await asyncio.sleep(60)

    functions = {
        "loud": loud,
        "hangs": {"entrypoint": lambda output: output == "Quito" or release.wait(), "timeoutSec": 0.2},
        "sleeps": {"entrypoint": sleeps, "timeoutSec": 0.05},
    }
    project = project_with(folder, functions)
    card = imported(folder, project)
    release.set()
    timeouts = dict.fromkeys(["hangs/a", "sleeps/a", "sleeps/b"], "grader_timeout")
    assert scores(project) == timeouts | {"hangs/b": "1.0", "loud/a": "grader_error", "loud/b": "grader_error"}
    assert scores(project, "detail")["loud/a"].startswith("SystemExit: [key]")
    assert "Using [key]" in project.run("s", "e", "a").model_dump_json()
    assert KEY not in "".join(capsys.readouterr())
    with pytest.raises(AssertionError, match="(?s)2 are undecided.*judge:hangs, grader_timeout in 1, such as a"):
        card.assert_passed()


def test_plain_functions_overlap_up_to_the_concurrency(folder):
    together = threading.Barrier(4, timeout=10)
    project = project_with(folder, {"j": lambda task: together.wait() >= 0}, {"concurrency": 4})
    imported(folder, project, rows=[{"task": str(n), "output": "x"} for n in range(8)]).assert_passed()


def test_model_calls_are_metered_reused_and_drawn_for_each_trial(folder, provider):
    url, provider.reply = provider.binding()["baseUrl"], "yes"
    project = project_with(folder, {"j": lambda output: ask(url) == "yes"})
    rows = [{"id": case, "trial": trial, "task": case, "output": "same"} for case in "ab" for trial in (0, 1)]
    first, second = (imported(folder, project, name, rows).usage.judges for name in ("first", "second"))
    assert (first.calls, first.input_tokens, first.usd, first.reused) == (2, 2000, pytest.approx(0.00042), 2)
    assert (second.calls, second.reused, len(provider.calls)) == (0, 4, 2)


def test_an_outage_or_a_wrong_key_is_never_a_zero(folder, provider, monkeypatch):
    monkeypatch.setattr("everdict_dagster.judges.functions.OUTAGE_WAITS", (0, 0))
    url = provider.binding()["baseUrl"]

    def swallows(output):
        try:
            return ask(url) == "yes"
        except OSError:
            return False

    project = project_with(folder, {"j": swallows})
    for status in (503, 401):
        provider.reply = Status(status)
        assert imported(folder, project, rows=ROWS[:1]).verdict.undecided == 1
    replies = iter([Status(429), Status(500), "yes"])
    provider.reply = lambda call: next(replies)
    assert imported(folder, project, rows=ROWS[:1]).verdict.passed == 1


def test_the_budget_stops_it(folder):
    calls = []

    def costly(task):
        calls.append(record_usage("m", 1, 1, usd=1))
        return True

    project = project_with(folder, {"j": costly}, {"budget": {"usd": 2}, "concurrency": 1})
    with pytest.raises(EverdictError, match="used up"):
        imported(folder, project, rows=[{"task": str(n), "output": "x"} for n in range(9)])
    assert len(calls) == 2


def test_assert_passed_follows_the_gate_once_there_is_a_baseline(folder):
    def rows(wrong):
        return [{"id": f"c{n}", "task": str(n), "output": "no" if n < wrong else "yes"} for n in range(30)]

    project = project_with(folder, {"j": lambda output: (output == "yes", f"It said {output}.")}, {"gate": {}})
    with pytest.raises(AssertionError, match="(?s)no baseline.*c0 failed 1 of 1: judge:j: It said no."):
        imported(folder, project, "first", rows(1)).assert_passed()
    imported(folder, project, "same", rows(1)).assert_passed()
    with pytest.raises(AssertionError, match="(?s)decision is block.*Broke: c1, .*It said no."):
        imported(folder, project, "worse", rows(15)).assert_passed()


@pytest.mark.slow
def test_autoevals_scorers_work_as_they_are(folder, provider, monkeypatch):
    pytest.importorskip("autoevals")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.binding()["baseUrl"])

    def reply(call):
        chosen = {"choice": "D" if "Quito" in call.text else "C", "reasons": "Compared."}
        tool = {"id": "1", "type": "function", "function": {"name": "select_choice", "arguments": json.dumps(chosen)}}
        choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [tool]}, "finish_reason": "stop"}
        return {"model": "gpt-4o-mini", "choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}

    provider.reply = reply
    factual = {"entrypoint": "autoevals:Factuality", "params": {"model": "gpt-4o-mini"}, "passThreshold": 0.6}
    project = project_with(folder, {"factual": factual, "close": "autoevals:Levenshtein"})
    card = imported(folder, project)
    assert scores(project, "value") == {"factual/a": 1, "factual/b": 0, "close/a": 1, "close/b": pytest.approx(0.2)}
    assert (card.verdict.passed, card.verdict.failed, card.usage.judges.input_tokens) == (1, 1, 18)
    assert card.worst_cases[0].reason == "judge:factual: Compared."
    assert all("Capital of" in call.text for call in provider.calls)


@pytest.mark.slow
def test_a_caller_of_the_server_cannot_declare_one_and_reading_imports_none(folder):
    folder.write("marks.py", "open('imported', 'w').close()\ndef judge(output): return True")
    spec = {"id": "j", "version": "1.0.0", "kind": "python", "entrypoint": "marks:judge"}
    folder.suite(spec)
    with serving(folder) as server, server.client(role="admin") as client:
        sent = spec | {"id": "sent"}
        for route, body in (("", sent), ("/validate", sent), ("/preview", {"judge": sent}), ("/try", {"judge": sent})):
            refusal = client.post(f"/judges{route}", json=body)
            assert (refusal.status_code, "only the project file" in refusal.text) == (422, True), route
        assert client.get("/judges/j/versions/1.0.0").json()["entrypoint"] == "marks:judge"
    assert not (folder.path / "imported").exists()


def test_a_structured_output_can_equal_its_expected_value(folder):
    values = [4, {"a": 1}, ["x", "y"], True, "4"]
    folder.write("d.jsonl", [{"id": n, "task": str(n), "expected": value} for n, value in enumerate(values)])
    agent = {"id": "a", "kind": "python", "entrypoint": lambda case: values[int(case.task)]}
    config = {"datasets": [{"id": "d", "path": "d.jsonl"}], "harnesses": [agent]}
    suite = {"dataset": "d", "harnesses": ["a"]}
    project = project_with(folder, {"j": lambda output, expected: output == expected}, suite, **config)
    assert project.evaluate("s").verdict.passed == 5


def _down():
    raise OSError("The index is down")


@pytest.mark.parametrize(
    ("search", "passages"),
    [
        (None, ["GOLD"]),
        (_down, []),
        (lambda: (text for text in "pq"), ["p", "q"]),
        (lambda: {"matches": [{"text": "p"}, {"text": "q"}], "namespace": ""}, ["p", "q"]),
        (lambda: {"matches": [], "namespace": ""}, []),
        (lambda: pd.DataFrame({"text": ["p" * 99, "q"]}), ["p" * 99, "q"]),
    ],
)
def test_the_datasets_passages_stand_in_only_where_no_search_was_made(folder, search, passages):
    def agent(task):
        try:
            return str(len(list(tool(search, kind="retrieval")()))) if search else "1"
        except OSError:
            return "1"

    folder.write("d.jsonl", [{"task": "q", "contexts": ["GOLD"]}])
    config = {
        "datasets": [{"id": "d", "path": "d.jsonl"}],
        "harnesses": [{"id": "a", "kind": "python", "entrypoint": agent}],
    }
    judge = {"j": lambda answer, contexts: contexts == passages and answer != "0"}
    assert project_with(folder, judge, {"dataset": "d", "harnesses": ["a"]}, **config).evaluate("s").verdict.passed == 1
