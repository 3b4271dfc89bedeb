"""`trials: auto`, `--stop-early` and `plan`."""

from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.dagster_runs import materialize
from tests.support.provider import PASS
from tests.support.samples import ECHO, MATCH, PASSES, answers, builtin, code_judge, model_judge, numbered_cases

COUNTING = """
    import pathlib
    from everdict_dagster import record_usage
    world = pathlib.Path(f"{pathlib.Path(__file__).parent}-world")
    def answer(case):
        record_usage("m", 1, 1, usd=0.01)
        with open(world / case.task, "ab", buffering=0) as calls:
            calls.write(b".")
            n, call = int(case.task), calls.tell()
        return "no" if eval((world / "fails").read_text(), {"n": n, "call": call}) else n
"""


def fail_where(folder, expression):
    """Of its case `n` and that case's `call` in all. It is kept outside the project, as a provider's drift is."""
    (world := Path(f"{folder.path}-world")).mkdir(exist_ok=True)
    (world / "fails").write_text(expression)


def agent(folder, cases, *judges, **settings):
    fail_where(folder, "False")
    return folder.agent(COUNTING, numbered_cases(cases)).suite(MATCH, *judges, **{"gate": {}} | settings).open()


@pytest.mark.parametrize(
    ("cases", "fails", "runs"),
    [
        (40, "False", 80),
        (40, "n == call == 1", 160),
        (6, "False", 24),
        (300, "False", 400),
        (300, "call == 1 and n % 2", 1200),
    ],
)
@pytest.mark.slow
def test_a_baseline_gets_more_trials_only_if_it_may_be_flaky(folder, cases, fails, runs):
    project = agent(folder, cases)
    fail_where(folder, fails)
    card = project.evaluate("s", name="base")
    assert (card.runs, card.pending, sum(added.runs for added in card.added_trials)) == (runs, 0, runs - cases)
    assert folder.rows("SELECT runs, (SELECT count(*) FROM runs) FROM evaluations") == [(runs, runs)]
    assert agent(folder, cases, gate={"maxTrials": 8}).evaluate("s", name="base").runs == runs


@pytest.mark.slow
def test_an_explicit_number_of_trials_is_kept(folder):
    project = agent(folder, 6, trials=1)
    assert project.evaluate("s").runs == 6
    fail_where(folder, "n == 0")
    card = project.evaluate("s")
    assert (card.runs, card.gate.decision) == (6, "inconclusive")


@pytest.mark.parametrize(
    ("fails", "decision", "runs"), [("False", "pass", 40), ("n < 3 and call == 3", "pass", 80), ("n < 3", "block", 80)]
)
@pytest.mark.slow
def test_an_inconclusive_night_gets_trials_until_it_is_clear(folder, fails, decision, runs):
    agent(folder, 40).evaluate("s")
    fail_where(folder, fails)
    shown = folder.cli("eval", "s", "--name", "night", status=int(decision == "block")).out
    card = folder.open().scorecard("s", "night")
    assert (card.gate.decision, card.runs) == (decision, runs)
    assert ("Added 40 runs. A drop of 7.5 points could have been flakiness." in shown) == (runs > 40)


@pytest.mark.slow
def test_one_case_of_six_that_stays_broken_blocks(folder):
    (project := agent(folder, 6)).evaluate("s")
    fail_where(folder, "n == 0")
    assert "more than these cases' flakiness" in project.evaluate("s").gate.reasons[0]


@pytest.mark.slow
def test_trials_are_added_only_within_the_budget(folder):
    agent(folder, 40).evaluate("s")
    project = agent(folder, 40, budget={"usd": 0.7})
    fail_where(folder, "n < 3")
    card = project.evaluate("s", name="e")
    assert (card.gate.decision, card.runs, "covers no further" in card.added_trials[0].reason) == (
        "inconclusive",
        40,
        True,
    )
    card = folder.suite(MATCH, gate={}).open().evaluate("s", name="e")
    assert (card.gate.decision, [added.runs for added in card.added_trials]) == ("block", [40])


@pytest.mark.slow
def test_a_resumed_night_gets_trials_against_the_baseline_that_was_chosen_for_it(folder):
    project = agent(folder, 40)
    fail_where(folder, "n < 3")
    project.evaluate("s", name="first")
    agent(folder, 40, trials=2).evaluate("s", name="good")
    project = agent(folder, 40, budget={"usd": 0.5})
    fail_where(folder, "n < 3")
    assert project.evaluate("s", name="night", baseline="good").gate.decision == "inconclusive"
    gate = folder.suite(MATCH, gate={}).open().evaluate("s", name="night").gate
    assert (gate.baseline, gate.decision) == ("good", "block")


def test_judging_again_keeps_a_baseline_that_is_a_file(folder):
    folder.suite(MATCH, gate={}).imported(answers(range(10)), "bad")
    folder.imported(answers(), "good")
    folder.cli("baseline", "export", "s", "good", "-o", "good.json")
    assert (
        folder.imported(answers(range(10)), "night", baseline=str(folder.path / "good.json")).gate.decision == "block"
    )
    folder.open().rejudge("s")
    assert folder.open().scorecard("s", "night").gate.decision == "block"


@pytest.mark.slow
def test_a_baseline_that_an_outage_held_up_still_gets_its_trials(folder):
    project = agent(folder, 4)
    fail_where(folder, "(_ for _ in ()).throw(ConnectionError('down'))")
    assert project.evaluate("s", name="base").unfit
    fail_where(folder, "False")
    assert project.evaluate("s", name="base").runs == 16


@pytest.mark.parametrize("gate", [{"critical": ["c0"]}, {"maxRegressions": 0}, {"critical": ["c0"], "stopEarly": True}])
@pytest.mark.slow
def test_one_failure_of_a_flaky_case_does_not_show_that_it_broke(folder, gate):
    project = agent(folder, 20, gate=gate)
    fail_where(folder, "n == 0 and call in (1, 5)")
    project.evaluate("s")
    nights = [project.evaluate("s")]
    fail_where(folder, "n == 0")
    nights.append(project.evaluate("s"))
    assert [(card.gate.decision, card.runs) for card in nights] == [("pass", 40), ("block", 80)]


def test_a_fall_in_scores_that_repeats_blocks_however_few_the_cases(folder):
    def imported(name, score):
        rows = [
            {"id": f"c{n}", "task": "t", "trial": trial, "output": "x", "score.q": score + trial / 100}
            for n in range(5)
            for trial in range(4)
        ]
        return folder.configure(suites=[{"id": "s", "gate": {}}]).imported(rows, name).gate

    imported("before", 0.9)
    gate = imported("after", 0.1)
    assert (gate.decision, gate.metrics[0].basis, gate.metrics[0].ci[1] < 0) == ("block", "trials", True)


@pytest.mark.slow
def test_promoting_after_a_night_that_stopped_early_makes_a_new_baseline(folder):
    (project := agent(folder, 40)).evaluate("s")
    fail_where(folder, "n % 4")
    assert (night := project.evaluate("s", stop_early=True)).stopped_early
    card = folder.json("eval", "s", "--promote")
    assert (card["runs"], card["gate"]["baseline"]) == (80, card["evaluation"])
    assert card["evaluation"] != night.evaluation


@pytest.mark.slow
def test_plan_holds_to_the_whole_gate_and_asks_for_no_more_cases_than_do(folder):
    project = agent(folder, 20, gate={"critical": ["c7"]})
    fail_where(folder, "n == 7 and call % 2")
    project.evaluate("s")
    settings = project.plan("s", detect=0.15).settings
    assert settings[0].red_when_unchanged > 0.1
    assert [one.cases_needed <= 20 for one in settings] == [one.caught >= 0.8 for one in settings]


@pytest.mark.slow
def test_a_promoted_night_is_not_added_to(folder):
    project = agent(folder, 40)
    for name in "ab":
        project.evaluate("s", name=name)
    with pytest.warns(EverdictWarning, match="--promote"):
        project.promote_baseline("s", "b")
    assert project.evaluate("s", name="b").runs == 40


@pytest.mark.slow
def test_a_clear_night_stops_early_is_no_baseline_and_can_be_completed(folder):
    project = agent(folder, 500, trials=1, gate={"critical": ["c499"]})
    assert project.evaluate("s", stop_early=True).stopped_early is None
    card = folder.json("eval", "s", "--stop-early")
    name, taken = card["evaluation"], card["stoppedEarly"]["taken"]
    assert (card["gate"]["decision"], card["cases"], card["pending"], 60 < taken < 125) == ("pass", taken, 0, True)
    ran = {case for (case,) in folder.rows(f"SELECT case_id FROM runs WHERE evaluation = '{name}'")}
    assert (len(ran), "c499" in ran, max(int(case[1:]) for case in ran - {"c499"}) > 250) == (taken, True, True)
    assert folder.json("list")[-1]["status"] == "stopped_early"
    assert (
        project.rejudge("s").scorecards[-1].decision
        == project.compare("s", card["gate"]["baseline"], name).decision
        == "pass"
    )
    with pytest.raises(InputError, match="stopped early"):
        project.promote_baseline("s", name)
    whole = folder.json("eval", "s")
    assert (whole["evaluation"], whole["cases"], whole["stoppedEarly"]) == (name, 500, None)
    assert folder.rows("SELECT count(*) FROM stored.runs") == [(1000,)]


@pytest.mark.parametrize(
    ("fails", "gate", "decision", "is_early"),
    [
        ("n % 3 == 0", {}, "block", True),
        ("n == 7", {"critical": ["c7"]}, "block", True),
        ("1 / 0", {}, "block", True),
        ("False", {"floors": {"verdict": 0.5}}, "pass", True),
        ("n == 299", {"floors": {"verdict": 1}}, "block", None),
        ("n == 299", {"maxRegressions": 0}, "block", None),
        ("False", {"metrics": ["agent:usd"]}, "pass", False),
    ],
)
@pytest.mark.slow
def test_what_the_gate_holds_to_still_holds_when_it_stops_early(folder, fails, gate, decision, is_early):
    (project := agent(folder, 300, trials=1, gate=gate | {"stopEarly": True})).evaluate("s")
    fail_where(folder, fails)
    card = project.evaluate("s", name="night")
    assert card.gate.decision == decision
    assert is_early is None or (card.runs < 100) == is_early


@pytest.mark.slow
def test_a_dataset_that_lost_cases_is_run_whole(folder):
    agent(folder, 300, trials=1).evaluate("s")
    card = agent(folder, 250, trials=1).evaluate("s", stop_early=True)
    assert (card.runs, card.gate.decision) == (250, "blocked_missing")


@pytest.mark.parametrize(
    ("cases", "settings", "judges", "fails", "runs"),
    [
        (40, {}, [], "n < 3", 80),
        (40, {"shards": 2}, [code_judge(PASSES)], "n < 3", 80),
        (300, {"shards": 2, "gate": {"stopEarly": True}}, [builtin("steps")], "True", 16),
    ],
)
@pytest.mark.slow
def test_both_work_through_a_dagster_schedule(folder, instance, cases, settings, judges, fails, runs):
    project = agent(folder.configure(runtime="local"), cases, *judges, schedule={"cron": "0 3 * * *"}, **settings)
    definitions, passed = build_definitions(project), []
    for day in (1, 2):
        night = datetime(2027, 1, day, 3, tzinfo=UTC)
        with dg.build_schedule_context(instance, night, repository_def=definitions.get_repository_def()) as context:
            [request] = definitions.resolve_schedule_def("s_schedule").evaluate_tick(context).run_requests
        checks = materialize(definitions, instance, request.partition_key).get_asset_check_evaluations()
        passed += [check.passed for check in checks if check.check_name == "gate"]
        fail_where(folder, fails)
    baseline, night = project.evaluations()
    assert (passed, baseline.runs > cases, night.runs, night.decision) == ([True, False], True, runs, "block")


@pytest.mark.slow
def test_plan_says_what_a_drop_needs(folder):
    with pytest.raises(InputError, match="no evaluation with verdicts"):
        folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open().plan("s")
    project = agent(folder, 50)
    fail_where(folder, "n < 20 and (n + call) % 2")
    project.evaluate("s")
    plan = folder.json("plan", "s", "--detect", 0.2)
    by_trials = {one["trials"]: one for one in plan["settings"]}
    assert (plan["usdPerRun"], by_trials[4]["usd"]) == pytest.approx((0.01, 2))
    enough = [one for one in plan["settings"] if one["caught"] >= 0.8 and one["redWhenUnchanged"] <= 0.05]
    assert plan["recommended"] == min(enough, key=lambda one: one["runs"])
    assert by_trials[1]["redWhenUnchanged"] > 0.15 > by_trials["auto"]["redWhenUnchanged"]
    assert by_trials[1]["casesNeeded"] > by_trials[4]["casesNeeded"]


@pytest.mark.slow
def test_the_agent_is_started_once_however_often_the_gate_looks(folder):
    source = "import os\ndef answer(case): return f'{case.task} from process x{os.getpid()}'"
    project = folder.agent(source, numbered_cases(200)).suite(builtin("regex", pattern="from"), gate={}).open()
    project.evaluate("s", name="base")
    assert project.evaluate("s", name="night", stop_early=True).stopped_early.taken > 16
    query = "SELECT count(DISTINCT split_part(answer, 'x', 2)) FROM runs WHERE evaluation = 'night'"
    assert folder.rows(query) == [(1,)]


@pytest.mark.slow
def test_one_slip_of_a_judge_does_not_repeat_across_equal_trials(folder, provider):
    project = folder.agent(ECHO, numbered_cases(4)).suite(model_judge(), gate={}, concurrency=1).open()
    assert (project.evaluate("s", name="base").runs, len(provider.calls)) == (16, 16)
    assert (project.evaluate("s", name="same").gate.decision, len(provider.calls)) == ("pass", 16)
    folder.write("agent.py", "def answer(case): return case.task + '.'")
    provider.reply = lambda call: '{"reason": "no", "score": 0, "pass": false}' if len(provider.calls) == 17 else PASS
    card = project.evaluate("s", name="reworded")
    assert (card.verdict.failed, card.gate.decision) == (1, "inconclusive")
