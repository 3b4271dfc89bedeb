"""The pipeline, the ledger, and what is never paid for twice."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from everdict_dagster.project import Choice
from everdict_dagster.records.base.errors import InputError, StoppedError
from tests.support.dagster_runs import materialize
from tests.support.processes import wait_until
from tests.support.provider import PASS, Status, Trickle
from tests.support.samples import ECHO, MATCH, builtin, metric, model_judge, numbered_cases, outputs

THREE = [model_judge(id=name, rubric=f"Is it {name}?") for name in ("right", "kind", "brief")]


def number(call):
    found = re.search(r"answer (\d+)", call.text)
    return int(found[1]) if found else None


@pytest.mark.parametrize("interface", ["python", "dagster"])
@pytest.mark.slow
def test_all_judges_score_a_run_at_once_while_the_agent_is_still_at_work(folder, provider, instance, interface):
    source = """
        import os, time
        def answer(case):
            while case.id == "c1" and not os.path.exists(__file__ + ".judged"):
                time.sleep(0.01)
            return case.task
    """
    together = threading.Barrier(3, action=lambda: folder.write("agent.py.judged", ""), timeout=20)
    provider.reply = lambda call: [together.wait(), PASS][1]
    project = folder.agent(source, numbered_cases(2), timeoutSec=20).suite(*THREE).open()
    project.evaluate("s", name="e") if interface == "python" else materialize(build_definitions(project), instance, "e")
    assert (project.scorecard("s", "e").verdict.passed, len(provider.calls)) == (2, 6)


def test_judges_that_share_a_model_share_its_concurrency(folder, provider):
    in_flight, seen = [], []

    def reply(call):
        in_flight.append(call)
        time.sleep(0.01)
        seen.append(len(in_flight))
        in_flight.remove(call)
        return PASS

    provider.reply = reply
    assert folder.suite(*THREE, concurrency=5).imported(outputs(30)).verdict.passed == 30
    assert max(seen) <= 5


def test_steps_side_by_side_draw_on_one_budget(folder, provider):
    folder.suite().imported(outputs(100))
    folder.suite(*THREE, concurrency=2, budget={"usd": 0.04})
    with ThreadPoolExecutor() as pool:
        steps = [pool.submit(folder.open().steps("s").judge, ["e"], judge["id"], Choice()) for judge in THREE]
    assert all(isinstance(step.exception(), StoppedError) for step in steps)
    assert 18 <= len(provider.calls) <= 20 + 3 * 2


@pytest.mark.slow
def test_shards_in_turn_may_use_the_whole_budget(folder, instance):
    source = "from everdict_dagster import record_usage\ndef answer(case): record_usage('m', 1, 1, usd=0.02)"
    folder.agent(source, numbered_cases(100)).suite(shards=4, budget={"usd": 2.02})
    assert materialize(build_definitions(folder.open()), instance, "e").success
    assert folder.open().scorecard("s", "e").usage.harness.usd == pytest.approx(2)


def test_every_version_of_a_judge_counts_against_the_evaluations_budget(folder, provider):
    def bumped(version):
        return folder.suite(model_judge(version=version, rubric=version), concurrency=2, budget={"usd": 0.05})

    bumped("1").imported(outputs(20))
    for version in "23":
        assert "budget of $0.05 is used up" in bumped(version).cli("rejudge", "s", status=3).err
    assert 25 <= len(provider.calls) <= 26


@pytest.mark.slow
def test_a_backfill_can_have_a_total_of_its_own(folder, provider, instance):
    for name in "ab":
        folder.suite().imported([row | {"task": name + row["task"]} for row in outputs(20)], name)
    folder.suite(*THREE[:2], concurrency=1, budget={"usd": 0}, backfillBudget={"usd": 0.02})
    with pytest.raises(dg.Failure, match=r"budget of \$0.02 is used up"):
        materialize(build_definitions(folder.open()), instance, "a", "s_rejudge")
    assert len(provider.calls) == 10
    folder.cli("rejudge", "s", "--budget", 0.1, status=3)
    assert len(provider.calls) == 60
    assert [one["verdict"]["passed"] for one in folder.json("list")] == [20, 0]


def test_reading_a_reply_differently_costs_nothing(folder, provider):
    provider.reply = json.dumps({"criteria": {"tone": {"score": 0.6}}, "reason": "so-so"})

    def passes(version, overall, tone):
        criteria = [{"id": "tone", "description": "Kind", "passThreshold": tone}]
        folder.suite(model_judge(version=version, passThreshold=overall, criteria=criteria), budget={"usd": 0.01})
        card = folder.imported(outputs(5))
        return card.verdict.passed, metric(card, "judge:q:tone").pass_rate

    assert [passes("1", 0.5, 0.5), passes("2", 0.7, 0.5), passes("3", 0.5, 0.7)] == [(5, 1), (0, 1), (5, 0)]
    assert len(provider.calls) == 5
    folder.configure(models=[provider.binding(version="2.0.0", params={"temperature": 1})])
    folder.suite(model_judge(version="4", criteria=[{"id": "tone", "description": "Kind"}])).imported(outputs(5))
    assert len(provider.calls) == 10


@pytest.mark.slow
def test_a_paid_failure_that_repeats_waits_for_fresh_and_an_outage_does_not(folder, provider):
    replies = {0: "No idea.", 1: Status(500)}
    provider.reply = lambda call: replies.get(number(call), PASS)
    folder.suite(model_judge())
    for name in "eeef":
        card = folder.imported(outputs(3), name)
    folder.suite(model_judge(version="2", passThreshold=0.9)).imported(outputs(3))
    assert sum(number(call) == 0 for call in provider.calls) == 2
    assert (card.verdict.undecided, card.pending, "--fresh" in card.problems[0].detail) == (2, 1, True)
    assert folder.rows("FROM baselines") == []
    replies.clear()
    assert folder.imported(outputs(3)).verdict.passed == 2
    provider.calls.clear()
    assert (folder.imported(outputs(3), fresh=True).verdict.passed, len(provider.calls)) == (3, 1)


@pytest.mark.parametrize(("first", "code"), [(0, 400), (40, 400), (0, 403)])
def test_adjacent_cases_that_are_refused_for_their_content_do_not_stop_the_rest(folder, provider, first, code):
    provider.reply = lambda call: Status(code, "Invalid prompt") if number(call) in range(first, first + 20) else PASS
    folder.suite(model_judge(), concurrency=4)
    for _ in range(2):
        card = folder.imported(outputs(100))
        assert (card.verdict.passed, card.verdict.undecided) == (80, 20)


def test_adjacent_cases_that_crash_the_server_do_not_stop_the_rest(folder, provider):
    crash = Status(500, headers={"x-should-retry": "false"})
    provider.reply = lambda call: crash if number(call) in range(20) else PASS
    card = folder.suite(model_judge(), concurrency=4).imported(outputs(40))
    assert (card.verdict.passed, card.verdict.undecided) == (20, 20)


@pytest.mark.parametrize("code", [400, 403])
def test_credit_that_runs_out_midway_is_a_fault_of_the_set_up(folder, provider, code):
    provider.reply = lambda call: PASS if len(provider.calls) <= 10 else Status(code, "Your credit balance is too low")
    folder.suite(model_judge(), concurrency=1).write("runs.jsonl", outputs(100))
    result = folder.cli("import", "s", "runs.jsonl", "--name", "e", status=2)
    assert "credit balance" in result.err
    assert len(provider.calls) < 25


@pytest.mark.slow
def test_graders_are_reused_retried_and_follow_the_suites_model(folder, provider):
    graders = [{"id": "judge", "config": {"rubric": "Good?"}}, {"id": "latency"}, {"id": "answer-match"}]
    folder.agent(ECHO, [case | {"graders": graders} for case in numbered_cases(4)])
    assert folder.suite().open().evaluate("s", name="a").verdict.undecided == 4
    project = folder.suite(graderModel="m").open()
    assert project.rejudge("s").scorecards[0].verdict.passed == 4
    card = project.evaluate("s", name="b")
    assert (card.verdict.passed, card.usage.judges.reused, len(provider.calls)) == (4, 4, 4)


@pytest.mark.slow
def test_a_changed_rule_does_not_pay_again_for_inline_judges_whose_replies_were_not_kept(folder, provider, monkeypatch):
    graders = [{"id": "judge", "config": {"rubric": rubric}} for rubric in ("Good?", "Kind?")] + [
        {"id": "answer-match"}
    ]
    folder.configure(models=[provider.binding()])
    folder.agent(ECHO, [case | {"graders": graders} for case in numbered_cases(4)]).suite(
        graderModel="m", gate={}, trials=1
    )
    with monkeypatch.context() as earlier:
        earlier.setattr("everdict_dagster.operations.build.judges.GRADERS_REVISION", 1)
        earlier.setattr("everdict_dagster.judges.prompted.REPLY_KEY", "not kept:")
        old = folder.open().evaluate("s", name="old")
    new = folder.open().evaluate("s", name="new")
    assert new.judges != old.judges
    assert (new.verdict.passed, new.gate.verdict.pairs, len(provider.calls)) == (4, 4, 8)


@pytest.mark.slow
def test_a_reply_that_trickles_in_has_a_deadline(folder, provider):
    provider.reply = Trickle()
    card = folder.configure(models=[provider.binding(timeoutSec=0.3)]).suite(model_judge()).imported(outputs(1))
    assert ("not complete after 0.3 s" in card.problems[0].detail, len(provider.calls)) == (True, 2)


DRAFT_7 = "http://json-schema.org/draft-07/schema#"
ENDLESS = "^(a|a)*$"


@pytest.mark.parametrize(
    "judge",
    [
        builtin("regex", pattern=ENDLESS),
        builtin("json-schema", schema={"properties": {"text": {"pattern": ENDLESS}}}),
        builtin("json-schema", schema={"additionalProperties": False, "patternProperties": {ENDLESS: {}}}),
        builtin("json-schema", schema={"unevaluatedProperties": False, "patternProperties": {ENDLESS: {}}}),
        builtin("json-schema", schema={"propertyNames": {"$schema": DRAFT_7, "pattern": ENDLESS}}),
    ],
)
def test_a_pattern_has_a_deadline(folder, judge, monkeypatch):
    monkeypatch.setattr("everdict_dagster.judges.patterns.CHECK_SECONDS", 0.1)
    text = "a" * 60 + "!"
    card = folder.suite(judge).imported([{"output": text if "pattern" in judge["config"] else {"text": text, text: 1}}])
    assert [problem.reason for problem in card.problems] == ["grader_timeout"]


def test_the_usual_runaway_pattern_gets_its_verdict(folder):
    sentence = "This is quite an ordinary sentence that has lots of words in it and then ends."
    assert folder.suite(builtin("regex", pattern=r"^(\w+\s?)+$")).imported([{"output": sentence}]).verdict.failed == 1


@pytest.mark.slow
def test_a_pruned_evaluation_stops_spending(folder):
    source = "import time\ndef answer(case):\n    time.sleep(0.02)\n    open(__file__ + '.log', 'a').write('.')"
    folder.agent(source, numbered_cases(3000)).suite(MATCH, concurrency=1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(folder.open().evaluate, "s", name="e")
        wait_until(lambda: list(folder.path.glob(".everdict/default/runs/s/e/*")))
        folder.open().prune(keep=0)
    with pytest.raises(InputError, match="'e' was pruned"):
        running.result()
    assert len((folder.path / "agent.py.log").read_text()) < 1500
    assert not list(folder.path.glob(".everdict/default/[rs]*/s/e"))


@pytest.mark.slow
def test_of_a_promotion_and_a_prune_one_loses_cleanly(folder, monkeypatch):
    project = folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open()
    for name in "abc":
        project.evaluate("s", name=name)
    store, pool, promotions = project._context.store, ThreadPoolExecutor(), []
    prune = store.prune

    def promote_first(*arguments):
        promotions.append(pool.submit(folder.open().promote_baseline, "s", "b"))
        time.sleep(0.5)
        prune(*arguments)

    monkeypatch.setattr(store, "prune", promote_first)
    assert project.prune(keep=1)[0].pruned == ["b"]
    with pytest.raises(InputError, match="'b' was pruned"):
        promotions[0].result()
    assert [one.evaluation for one in project.evaluations() if one.is_baseline] == ["a"]


@pytest.mark.slow
def test_a_judging_agent_that_raised_is_tried_again(folder):
    source = """
        import os
        from everdict_dagster import record_usage
        def answer(case):
            record_usage("m", 1, 1, usd=1)
            if not os.path.exists(__file__ + ".back"):
                raise ConnectionError
            return {"score": 1, "reason": "fine"}
    """
    folder.agent(source, numbered_cases(1)).suite({"id": "q", "kind": "harness", "harness": "agent", "rubric": "Good?"})
    assert folder.imported(outputs(1)).pending == 1
    folder.write("agent.py.back", "")
    assert folder.imported(outputs(1)).verdict.passed == 1


@pytest.mark.slow
def test_a_new_version_of_a_judging_agent_reads_its_edited_prompt(folder):
    source = "import pathlib\ndef answer(case): return pathlib.Path(__file__).with_name('verdict.txt').read_text()"
    judge = {"id": "q", "kind": "harness", "harness": "agent", "rubric": "Good?"}
    folder.write("verdict.txt", PASS)
    assert folder.agent(source, numbered_cases(1)).suite(judge).imported(outputs(1)).verdict.passed == 1
    folder.write("verdict.txt", '{"reason": "no", "score": 0, "pass": false}')
    assert folder.suite(judge | {"version": "2.0.0"}).open().rejudge("s").scorecards[0].verdict.failed == 1
