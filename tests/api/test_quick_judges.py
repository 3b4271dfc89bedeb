"""A function that has proved quick is given many runs at once. That must change no result."""

import asyncio
import threading
import time
from collections import Counter

import pytest

from everdict_dagster import Project, record_usage

RUNS, ODD = 400, "300"


def judged(folder, function, outputs=range(RUNS), suite=(), **spec):
    judge = {"id": "j", "kind": "python", "entrypoint": function, **spec}
    project = Project({"judges": [judge], "suites": [{"id": "s", "judges": ["j"], **dict(suite)}]}, folder=folder.path)
    rows = [{"id": n, "task": "Count.", "output": str(output)} for n, output in enumerate(outputs)]
    card = project.import_runs("s", folder.write("rows.jsonl", rows), name="e")
    return card, dict(project.rows("SELECT case_id, coalesce(value::TEXT, reason) FROM scores")[1])


CALLS = Counter()


@pytest.fixture(autouse=True)
def _no_calls():
    CALLS.clear()


def fails():
    raise KeyError("odd")


def hangs():
    time.sleep(1)


def pays():
    record_usage("m", 10, 5, usd=0.25)
    return False


def pays_later():
    async def later():
        await asyncio.sleep(0)
        return pays()

    pays()
    return later()


@pytest.mark.parametrize(
    ("odd", "score", "tries", "usd"),
    [
        (fails, "grader_error", 2, 0),
        (hangs, "grader_timeout", 2, 0),
        (pays, "0.0", 1, 0.25),
        (pays_later, "0.0", 1, 0.5),
    ],
)
def test_one_odd_call_among_quick_ones_is_treated_as_it_would_be_alone(folder, odd, score, tries, usd):
    def function(output):
        CALLS[output] += 1
        return odd() if output == ODD else int(output) % 2 == 0

    card, scores = judged(folder, function, timeoutSec=0.1)
    assert scores == {str(n): str(float(n % 2 == 0)) for n in range(RUNS)} | {ODD: score}
    assert CALLS.pop(ODD) == tries
    assert set(CALLS.values()) == {1}
    assert card.usage.judges.usd == usd


def test_equal_runs_are_judged_once(folder):
    def function(output):
        CALLS[output] += 1
        return int(output) % 2 == 0

    _, scores = judged(folder, function, [n // 3 for n in range(RUNS)])
    assert scores == {str(n): str(float(n // 3 % 2 == 0)) for n in range(RUNS)}
    assert set(CALLS.values()) == {1}


def test_a_call_that_waits_holds_up_few_others(folder):
    others_are_done = threading.Event()

    def function(output):
        CALLS[output] += 1
        if len(CALLS) > RUNS - 40:
            others_are_done.set()
        return output != "100" or others_are_done.wait(20)

    assert judged(folder, function, suite={"concurrency": 2})[0].verdict.passed == RUNS


@pytest.mark.slow
def test_a_function_that_turns_slow_gets_its_concurrency_back_and_no_more(folder):
    def function(output):
        if int(output) >= int(ODD):
            CALLS[threading.get_ident()] = 1
            CALLS["most"] = max(CALLS["most"], sum(CALLS.values()) - CALLS["most"])
            time.sleep(0.02)
            CALLS[threading.get_ident()] = 0
        return True

    card, _ = judged(folder, function, suite={"concurrency": 8})
    assert (card.verdict.passed, CALLS["most"]) == (RUNS, 8)


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_function_may_return_one_object_each_time(folder, concurrency):
    own = threading.local()

    def function(output):
        result = vars(own).setdefault("result", {})
        result["score"] = int(output) % 2
        return result

    _, scores = judged(folder, function, suite={"concurrency": concurrency})
    assert scores == {str(n): str(float(n % 2)) for n in range(RUNS)}


def test_a_judge_sees_a_run_that_was_just_imported_as_it_will_when_it_is_read_back(folder):
    seen = []

    def function(run):
        seen.append(repr(run))
        return True

    judge = {"id": "j", "kind": "python", "entrypoint": function}
    project = Project(
        {"judges": [judge], "suites": [{"id": "s", "judges": ["j"], "concurrency": 1}]}, folder=folder.path
    )
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": '{"a": NaN}'}}]}
    rows = [
        {"task": 7, "output": "Plain.", "expected": 1.50, "tags": "a; b"},
        {"task": "Odd", "output": {"big": 2**70, "none": float("inf")}, "size": float("nan"), "input": {"x": 1e400}},
        {"task": "Calls", "messages": [call, {"role": "assistant", "content": "Done."}]},
    ]
    project.import_runs("s", folder.write("rows.jsonl", rows), name="e")
    stored = project._context.store.stream_runs(
        project._context.store.evaluation("s", "e"), set(project.frame("runs").run_id)
    )
    assert seen == list(map(repr, stored))
    assert len(seen) == 3
