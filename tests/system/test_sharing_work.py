"""Processes that meet on one evaluation, and processes that must end."""

import signal
import time

import pytest

from tests.support.processes import wait_until
from tests.support.provider import PASS
from tests.support.samples import MATCH, SLOW_AGENT, model_judge, numbered_cases, outputs

pytestmark = pytest.mark.slow

EVAL = ("eval", "s", "--name", "e")


def calls(folder):
    return [line.split()[0] for line in (folder.path / "calls.log").read_text().splitlines()]


def test_two_processes_on_one_evaluation_pay_once(folder, provider):
    folder.agent(SLOW_AGENT, numbered_cases(150)).suite(model_judge(), concurrency=2)
    both = [folder.start(*EVAL) for _ in range(2)]
    assert ["150 passed" in process.communicate()[0] for process in both] == [True, True]
    assert (len(calls(folder)), len(provider.calls), folder.rows("SELECT count(*) FROM scorecards")) == (
        150,
        150,
        [(1,)],
    )


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "asleep"])
def test_the_claim_of_a_process_that_is_dead_or_stands_still_lapses(folder, monkeypatch, ending):
    if ending == signal.SIGSTOP:
        monkeypatch.setattr("everdict_dagster.store.work.LAPSE_SECONDS", 1)
    folder.agent(SLOW_AGENT, numbered_cases(200)).suite(MATCH, concurrency=4).write("calls.log", "")
    first = folder.start(*EVAL)
    wait_until(lambda: calls(folder))
    first.send_signal(ending)
    monkeypatch.chdir(folder.path)
    assert folder.open().evaluate("s", name="e").verdict.passed == 200
    first.send_signal(signal.SIGCONT)
    told = first.communicate()[1]
    assert ending == signal.SIGKILL or (first.returncode, "another has taken over" in told) == (3, True)
    assert folder.rows("SELECT count(*) FROM runs") == [(200,)]


def test_a_second_interruption_ends_a_process_whose_hook_holds_the_interpreter(folder):
    source = """
        import re
        def answer(case): return "slow"
        def redact(text):
            if text == "slow":
                open("calls.log", "a").write("begun\\n")
                re.match("(a|a)*$", "a" * 80 + "!")
            return text
    """
    folder.agent(source, numbered_cases(1)).configure(redact="agent:redact").suite().write("calls.log", "")
    process = folder.start(*EVAL)
    try:
        wait_until(lambda: calls(folder))
        for _ in range(2):
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    finally:
        process.kill()
        process.communicate()


def test_what_a_killed_process_spent_stays_spent(folder, provider):
    folder.suite(model_judge(), concurrency=1, budget={"usd": 0.04}).write("runs.jsonl", outputs(50))
    command = ("import", "s", "runs.jsonl", "--name", "e")
    provider.reply = lambda call: (len(provider.calls) == 15 and first.kill()) or PASS
    first = folder.start(*command)
    first.communicate()
    folder.cli(*command, status=3)
    assert 20 <= len(provider.calls) <= 21
