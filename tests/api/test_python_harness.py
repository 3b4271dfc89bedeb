import asyncio
import re

import pytest

from everdict_dagster import Project, record_tool_call
from everdict_dagster.records.base.errors import ConflictError, InputError
from tests.support.samples import ECHO, MATCH, builtin, metric, model_judge, numbered_cases


def test_annotations_may_name_what_only_a_type_checker_imports(folder):
    source = """
        from typing import TYPE_CHECKING
        from everdict_dagster import tool
        if TYPE_CHECKING:
            from everdict_dagster import Case, Run

        @tool
        def task_of(case: Case) -> Later: return case.task
        class Later: ...

        def answer(case: Case): return task_of(case)
        def echoes(run: Run, output) -> bool: return output == run.case.task
    """
    folder.write("typed_judge.py", source)
    judge = {"id": "echoes", "kind": "python", "entrypoint": "typed_judge:echoes"}
    assert folder.agent(source, numbered_cases(2)).suite(judge).open().evaluate("s").verdict.passed == 2


@pytest.mark.parametrize(("keyword", "pause"), [("def", "time.sleep"), ("async def", "await asyncio.sleep")])
@pytest.mark.slow
def test_concurrent_cases_keep_their_own_traces(folder, keyword, pause):
    source = f"""
        import asyncio, time
        from everdict_dagster import record_usage, tool
        running = []

        @tool
        def double(n): return 2 * n

        {keyword} answer(case):
            running.append(case.id)
            while len(running) < 8:
                {pause}(0.01)
            record_usage("gpt-4o-mini", 1000, 100)
            return double(int(case.task)) // 2
    """
    card = folder.agent(source, numbered_cases(24), timeoutSec=20).suite(MATCH, concurrency=8).open().evaluate("s")
    assert card.verdict.passed == 24
    assert card.usage.harness.usd == pytest.approx(24 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    assert folder.rows("SELECT count(*) FROM events WHERE kind = 'tool_call' AND 'c' || (args->>'n') = case_id") == [
        (24,)
    ]


@pytest.mark.parametrize(
    ("keyword", "fault", "told"),
    [
        ("def", "raise KeyError('lost')", "KeyError: 'lost'"),
        ("def", "raise SystemExit(3)", "SystemExit: 3"),
        ("def", "next(iter([]))", "StopIteration"),
        ("def", "time.sleep(60)", "did not finish in 0.5 s"),
        ("async def", "raise SystemExit(3)", "SystemExit: 3"),
        ("async def", "raise asyncio.CancelledError", "CancelledError"),
        ("async def", "raise TimeoutError('its own')", "TimeoutError: its own"),
        ("async def", "await asyncio.sleep(60)", "did not finish in 0.5 s"),
    ],
)
@pytest.mark.slow
def test_an_agent_that_breaks_fails_that_run_only(folder, keyword, fault, told):
    source = f"import asyncio, time\n{keyword} answer(case):\n    if case.id == 'c1': {fault}\n    return case.task"
    card = folder.agent(source, numbered_cases(3), timeoutSec=0.5).suite(MATCH).open().evaluate("s")
    assert (card.verdict.passed, card.verdict.failed, card.pending) == (2, 1, 0)
    assert told in folder.rows("SELECT error FROM runs WHERE case_id = 'c1'")[0][0]
    assert folder.rows("SELECT status, reason FROM scores WHERE case_id = 'c1'") == [("unmeasured", "policy_skip")]


def test_a_multi_turn_agent_may_return_the_whole_conversation(folder):
    source = """
        def answer(case):
            call = {"id": "1", "function": {"name": "recall", "arguments": "{}"}}
            return case.conversation + [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "1", "content": "found"},
                {"role": "assistant", "content": case.messages[0]["content"][-3:]},
            ]
    """
    turns = [{"role": "user", "content": "I am Ada"}, {"role": "assistant", "content": "Hello"}]
    card = (
        folder.agent(source, [{"messages": turns, "task": "Who?", "expected": "Ada"}]).suite(MATCH).open().evaluate("s")
    )
    assert card.verdict.passed == 1
    assert folder.rows("SELECT coalesce(text, name) FROM events ORDER BY seq") == [
        (text,) for text in ("I am Ada", "Hello", "Who?", "recall", "found", "Ada")
    ]


def test_an_earlier_turn_is_never_taken_for_the_answer(folder):
    case = {"messages": [{"role": "assistant", "content": "yes"}], "task": "Sure?", "expected": "yes"}
    assert folder.agent("def answer(case): pass", [case]).suite(MATCH).open().evaluate("s").verdict.failed == 1


def test_an_unknown_price_is_not_zero(folder):
    source = "from everdict_dagster import record_usage\ndef answer(case): record_usage('home-made', 5, 5)"
    card = folder.agent(source, numbered_cases(1)).suite(builtin("cost")).open().evaluate("s")
    assert (card.usage.harness.usd, card.usage.harness.input_tokens) == (None, 5)
    assert (metric(card, "judge:cost").mean, metric(card, "judge:cost").unmeasured) == (None, 1)


@pytest.mark.slow
def test_subsets_and_trials(folder):
    cases = [case | {"tags": ["odd"] * (n % 2)} for n, case in enumerate(numbered_cases(10))]
    project = folder.agent(ECHO, cases).suite(MATCH, trials=2).open()
    card = project.evaluate("s", name="e", tags=["odd"], cases=["c0"], limit=3)
    assert (card.cases, card.runs, card.slices[0].cases) == (3, 6, 2)
    assert folder.rows("SELECT list(DISTINCT case_id ORDER BY case_id) FROM runs") == [(["c0", "c1", "c3"],)]
    with pytest.raises(InputError, match="no tag 'od'. Did you mean 'odd'"):
        project.evaluate("s", tags=["od"])


@pytest.mark.slow
def test_an_edit_to_a_module_that_the_agent_imports_needs_a_new_name_and_takes_effect(folder):
    folder.write("helper.py", "SUFFIX = ''  ")
    source = "from helper import SUFFIX\ndef answer(case): return case.task + SUFFIX"
    project = folder.agent(source, numbered_cases(2)).suite(MATCH).open()
    assert project.evaluate("s", name="e").verdict.passed == 2
    folder.write("helper.py", "SUFFIX = '!' ")
    with pytest.raises(ConflictError, match="the agent's source changed.*new name"):
        project.evaluate("s", name="e")
    assert project.evaluate("s", name="f").verdict.failed == 2


def test_an_unversioned_harness_is_versioned_by_its_content(folder):
    project = folder.agent(ECHO, numbered_cases(1), version=None).suite(MATCH).open()
    [first] = project.steps("s").harness_keys()
    assert str(project.evaluate("s", name=first).harness) == first
    folder.write("agent.py", "def answer(case): return 'other'")
    assert project.steps("s").harness_keys() != [first]
    with pytest.raises(InputError, match="has changed since"):
        project.evaluate("s", name=f"{first}@again")


def test_a_changed_dataset_cannot_resume(folder):
    project = folder.agent(ECHO, numbered_cases(2)).suite(MATCH).open()
    project.evaluate("s", name="e")
    folder.write("cases.jsonl", numbered_cases(3))
    with pytest.raises(ConflictError, match="the dataset changed"):
        project.evaluate("s", name="e")


def test_an_agent_that_cannot_load_is_named_and_nothing_is_written(folder):
    folder.agent("import os\nimport not_installed", numbered_cases(1)).suite(MATCH)
    assert "agent.py, line 2: No module named 'not_installed'" in folder.cli("eval", "s", status=2).err
    assert not folder.has_store


def test_a_project_built_in_python_works_inside_a_running_loop(tmp_path):
    def flow(case):
        record_tool_call("sum", case.input, ok=True)
        return {"total": sum(case.input["numbers"])}

    schema = {"properties": {"total": {"const": 3}}}
    project = Project(
        {
            "datasets": [{"id": "d", "cases": [{"input": {"numbers": [1, 2]}}, {"input": {"numbers": [5]}}]}],
            "harnesses": [{"id": "flow", "kind": "python", "subject": "flow", "entrypoint": flow}],
            "judges": [builtin("json-schema", schema=schema) | {"version": "1"}],
            "suites": [{"id": "s", "dataset": "d", "harnesses": ["flow"], "judges": ["json-schema"]}],
        },
        folder=tmp_path,
    )

    async def notebook_cell():
        return project.evaluate("s")

    assert asyncio.run(notebook_cell()).verdict.passed == 1
    assert project.sql("SELECT output->>'total' AS total FROM runs ORDER BY case_id")["total"].tolist() == ["3", "5"]


@pytest.mark.slow
def test_the_redaction_hook_runs_before_the_store_and_the_judge(folder, provider):
    source = """
        import re
        from everdict_dagster import record_tool_call
        def redact(text): return re.sub(r"\\w+@example", "[email]", text)
        def answer(case):
            record_tool_call("find", {"ann@example": ["bo@example"]}, "cy@example")
            if case.id == "c1": raise KeyError("di@example")
            return {"to": "ed@example"}
    """
    folder.agent(source, numbered_cases(2)).configure(redact="agent:redact").suite(model_judge()).open().evaluate("s")
    folder.imported([{"task": "I am fay@example", "output": "gus@example", "note": "hal@example"}])
    seen = str([folder.rows(f"FROM stored.{table}") for table in ("runs", "scores", "scorecards")]) + str(
        [call.text for call in provider.calls]
    )
    assert (seen.count("[email]") > 10, re.findall(r"\w+@example", seen)) == (True, [])


def test_a_hook_that_fails_stores_no_run(folder):
    folder.agent(ECHO + "\ndef redact(text): return None", numbered_cases(1)).configure(redact="agent:redact").suite()
    assert "must return text" in folder.cli("eval", "s", status=2).err
    assert folder.rows("FROM runs") == []


@pytest.mark.parametrize(
    "reply",
    [
        "{'object': 'chat.completion', 'choices': [{'message': {'role': 'assistant', 'content': case.task}}]}",
        "{'role': 'assistant', 'content': [{'type': 'text', 'text': case.task}]}",
        "{'messages': [{'type': 'human', 'content': case.task}, {'type': 'ai', 'content': case.task}]}",
    ],
)
def test_the_answer_is_taken_out_of_a_reply_or_a_state(folder, reply):
    card = folder.agent(f"def answer(case): return {reply}", numbered_cases(2)).suite(MATCH).open().evaluate("s")
    assert card.verdict.passed == 2


def test_an_object_that_is_not_json_is_not_judged_by_its_repr(folder):
    card = folder.agent("def answer(case): return object()", numbered_cases(1)).suite(MATCH).open().evaluate("s")
    assert "returns text, a JSON value or chat messages" in card.problems[0].detail


@pytest.mark.slow
def test_runs_starved_by_a_blocking_call_are_not_the_agents_failures(folder):
    source = """
        import asyncio, time
        async def answer(case):
            for _ in range(3):
                time.sleep(0.2)
                await asyncio.sleep(0.01)
            return case.task
    """
    card = folder.agent(source, numbered_cases(6), timeoutSec=2).suite(MATCH, concurrency=6).open().evaluate("s")
    assert (card.verdict.passed, card.pending) == (6, 0)


@pytest.mark.slow
def test_a_key_in_an_agents_error_is_not_stored(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    source = "import os\ndef answer(case): raise ValueError('bad ' + os.environ['OPENAI_API_KEY'])"
    folder.agent(source, numbered_cases(1)).suite(MATCH).open().evaluate("s")
    [(error,)] = folder.rows("SELECT error FROM runs")
    assert "bad [key]" in error
    assert "sk-0123" not in str(folder.rows("SELECT * FROM events"))


@pytest.mark.slow
def test_answers_that_only_match_once_redacted_do_not_pass(folder):
    folder.write("hooks.py", "import re\ndef redact(text): return re.sub(r'[0-9]+', '#', text)")
    folder.agent("def answer(case): return '99'", numbered_cases(1)).suite(MATCH).configure(redact="hooks:redact")
    assert folder.open().evaluate("s").verdict.passed == 0
    assert folder.rows("SELECT status FROM scores") == [("unmeasured",)]


def test_an_edited_prompt_file_is_another_agent(folder):
    folder.write("prompt.md", "one")
    folder.agent(ECHO, numbered_cases(1), files=["*.md"]).suite(MATCH).open().evaluate("s", name="e")
    folder.write("prompt.md", "two")
    with pytest.raises(ConflictError):
        folder.open().evaluate("s", name="e")
