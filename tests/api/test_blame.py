import pytest

from everdict_dagster import OutageError, Project
from everdict_dagster.records.base.errors import ConflictError
from tests.support.provider import DROP, Status
from tests.support.samples import MATCH, numbered_cases


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("everdict_dagster.providers.failures.FIRST_WAIT_SECONDS", 0.002)


def test_an_outage_that_passes_costs_no_run(folder):
    source = """
        from collections import Counter
        tries = Counter()
        def answer(case):
            tries[case.id] += 1
            if tries[case.id] < 4 and case.id == "c1":
                raise RuntimeError("the graph failed") from ConnectionResetError()
            return case.task
    """
    card = folder.agent(source, numbered_cases(3)).suite(MATCH).open().evaluate("s")
    assert (card.verdict.passed, card.pending) == (3, 0)


@pytest.mark.slow
def test_an_outage_that_lasts_fails_nothing_and_is_resumed(folder):
    source = """
        import os
        from everdict_dagster import OutageError
        def answer(case):
            if os.path.exists(os.path.dirname(__file__) + "/down"): raise OutageError("the index is down")
            return case.task
    """
    down = folder.write("down", "")
    project = folder.agent(source, numbered_cases(30)).suite(MATCH).open()
    card = project.evaluate("s", name="e")
    assert (card.verdict.passed, card.verdict.failed) == (0, 0)
    assert "the index is down" in card.problems[0].detail
    down.unlink()
    assert project.evaluate("s", name="e").verdict.passed == 30


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "told"),
    [("os._exit(0)", "exited with status 0"), ("ctypes.string_at(0)", "SIGSEGV"), ("time.sleep(600)", "blocking call")],
)
def test_a_run_that_brings_its_process_down_costs_only_itself(folder, fault, told):
    source = f"""
        import asyncio, ctypes, os, resource, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        async def answer(case):
            if case.id == "c2": {fault}
            await asyncio.sleep(0.01)
            return case.task
    """
    card = folder.agent(source, numbered_cases(6), timeoutSec=1).suite(MATCH, concurrency=3).open().evaluate("s")
    assert (card.verdict.passed, card.verdict.failed, card.pending) == (5, 1, 0)
    [(case, error)] = folder.rows("SELECT case_id, error FROM runs WHERE status = 'failed'")
    assert case == "c2"
    assert told in error


def test_an_exit_on_import_is_bad_input(folder):
    folder.agent("import os\nos._exit(0)", numbered_cases(1)).suite(MATCH)
    assert "exited with status 0 while it was being imported" in folder.cli("eval", "s", status=2).err


@pytest.mark.parametrize("at_import", [True, False])
@pytest.mark.slow
def test_a_prompt_that_the_agent_read_is_frozen_and_its_own_cache_is_not(folder, at_import):
    source = f"""
        import shutil, tempfile
        from pathlib import Path
        prompt, cache = Path(__file__).with_name("prompt.md"), Path(__file__).with_name("cache")
        early = {at_import} and prompt.read_text()
        def answer(case):
            cache.with_name("next").write_text(cache.read_text() + "x")
            cache.with_name("next").replace(cache)
            with tempfile.TemporaryDirectory() as scratch:
                shutil.copy(cache, scratch + "/prompt.md")
            return early or prompt.read_text()
    """
    folder.write("prompt.md", "0")
    folder.write("cache", "")
    folder.agent(source, numbered_cases(1)).suite(MATCH)
    assert "resumed" not in folder.cli("eval", "s", "--name", "e").err
    assert "resumed" in folder.cli("eval", "s", "--name", "e").err
    folder.write("prompt.md", "1")
    assert "prompt.md, which the agent read, changed" in folder.cli("eval", "s", "--name", "e", status=2).err


def test_a_notebooks_function_is_tried_again_and_watched_too(folder):
    prompt, outages = folder.write("prompt.md", "yes"), [OutageError(), OutageError()]

    def answer(case):
        if outages:
            raise outages.pop()
        return prompt.read_text()

    config = {
        "datasets": [{"id": "d", "cases": [{"task": "Well?", "expected": "yes"}]}],
        "harnesses": [{"id": "a", "kind": "python", "entrypoint": answer}],
        "judges": [MATCH | {"version": "1"}],
        "suites": [{"id": "s", "dataset": "d", "harnesses": ["a"], "judges": [MATCH["id"]]}],
    }
    project = Project(config, folder=folder.path)
    assert project.evaluate("s", name="e").verdict.passed == 1
    prompt.write_text("no")
    with pytest.raises(ConflictError, match="prompt.md"):
        project.evaluate("s", name="e")


def test_a_key_that_the_agent_loads_in_its_own_process_is_scrubbed(folder, monkeypatch):
    monkeypatch.setenv("LATE_API_KEY", "")
    monkeypatch.delenv("LATE_API_KEY")
    source = "import os\ndef answer(case):\n    os.environ['LATE_API_KEY'] = key = 'sk-0123456789'\n    return key"
    folder.agent(source, numbered_cases(1)).suite(MATCH).open().evaluate("s")
    assert folder.rows("SELECT text FROM events WHERE role = 'assistant'") == [("[key]",)]


@pytest.mark.slow
def test_a_real_sdks_outage_is_tried_again_whether_it_is_raised_or_swallowed(folder, provider):
    source = f"""
        import openai
        client = openai.OpenAI(base_url="{provider.binding()["baseUrl"]}", api_key="none", max_retries=0)
        def answer(case):
            try:
                return client.chat.completions.create(model="m", messages=case.conversation).choices[0].message.content
            except openai.APIError:
                if case.id == "c0": raise
                return "Sorry, something went wrong."
    """
    replies = {task: [Status(429), DROP, Status(503), task] for task in "01"} | {"2": [Status(400)]}
    provider.reply = lambda call: replies[call.text].pop(0)
    card = folder.agent(source, numbered_cases(3)).suite(MATCH).open().evaluate("s")
    assert (card.verdict.passed, card.verdict.failed, card.pending, len(provider.calls)) == (2, 1, 0, 9)
