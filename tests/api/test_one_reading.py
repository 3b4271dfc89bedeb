"""A figure is the same in the scorecard, the comparison, the views and the gate."""

import pytest

from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.provider import PASS, Status
from tests.support.samples import ECHO, MATCH, answers, builtin, code_judge, metric, model_judge, numbered_cases


def test_a_case_counts_once_however_many_trials_it_has(folder):
    def rows(many, others):
        return [{"id": "many", "output": many, "expected": "y"}] * 92 + [
            {"id": f"c{n}", "output": others, "expected": "y"} for n in range(8)
        ]

    cards = [folder.suite(MATCH).imported(rows(*given), name) for name, given in (("a", "yn"), ("b", "ny"))]
    change = folder.open().compare("s", "a", "b").verdict
    rates = pytest.approx([1 / 9, 8 / 9])
    assert [change.baseline, change.candidate] == rates
    assert [card.verdict.pass_rate for card in cards] == rates
    assert [metric(card, "judge:match").mean for card in cards] == rates
    assert [metric(card, "judge:match").pass_rate for card in cards] == rates
    assert [rate for (rate,) in folder.rows("SELECT pass_rate FROM scorecards ORDER BY evaluation")] == rates
    assert cards[0].trials.pass_pow_k == {"1": pytest.approx(1 / 9)}


def test_weights_count_alike_in_the_scorecard_and_the_comparison(folder):
    script = "import json, sys; print(json.dumps({'metric': 'judge', **json.load(open(sys.argv[1]))['output']}))"
    folder.configure(runtime="local").suite(code_judge(script))
    for name, heavy in (("a", 1), ("b", 0)):
        folder.imported([{"output": {"value": heavy, "weight": 92}}] + [{"output": {"value": 1 - heavy}}] * 8, name)
    change = folder.open().compare("s", "a", "b").metrics[0]
    means = [metric(folder.open().scorecard("s", name), "judge:q").mean for name in "ab"]
    assert [change.baseline, change.candidate] == pytest.approx(means) == [0.92, 0.08]
    assert (change.delta, change.reading) == (pytest.approx(-0.84), "within_noise")


def test_gating_a_second_metric_does_not_weaken_the_verdict(folder):
    folder.suite(MATCH, builtin("steps"), gate={"metrics": ["judge:steps"]}).imported(answers(count=200), "a")
    gate = folder.imported(answers(range(6), 200), "b").gate
    assert (gate.decision, gate.verdict.reading, gate.metrics[0].reading) == ("block", "regressed", "regressed")
    assert gate.verdict.ci[1] < 0


@pytest.mark.parametrize(("heard", "rate"), [(0, None), (20, pytest.approx(0.8)), (100, 0.8)])
def test_a_judge_that_is_not_heard_does_not_pull_the_pass_rate_down(folder, provider, heard, rate):
    provider.reply = lambda call: PASS if any(f"<{n}>" in call.text for n in range(heard)) else Status(413, "too long")
    rows = [{"task": f"<{n}>", "expected": "y", "output": "y" if n % 5 else "n"} for n in range(100)]
    verdict = folder.suite(MATCH, model_judge()).imported(rows).verdict
    assert (verdict.failed, verdict.pass_rate) == (20, rate)


@pytest.mark.slow
def test_with_no_baseline_the_gate_says_so_and_fails_in_ci(folder):
    folder.agent(ECHO, numbered_cases(30)).suite(MATCH, gate={})
    assert folder.json("eval", "s", "--name", "a", env={"CI": "true"}, status=1)["gate"]["decision"] == "no_baseline"
    assert folder.json("eval", "s", "--name", "a")["gate"]["decision"] == "no_baseline"
    assert folder.json("eval", "s", env={"CI": "true"})["gate"]["decision"] == "pass"
    assert folder.json("eval", "s", "--name", "b", "--promote", env={"CI": "true"})["runs"] == 60
    assert [one["evaluation"] for one in folder.json("list") if one["isBaseline"]] == ["b"]


@pytest.mark.parametrize("gated", [{}, {"gate": {}}])
@pytest.mark.parametrize(
    ("agent", "judge", "told"),
    [
        ("def answer(case): raise KeyError", MATCH, "failed in 3 of 3"),
        (ECHO, builtin("cost", max=1), "Nothing was measured"),
    ],
)
@pytest.mark.slow
def test_an_evaluation_with_no_result_never_exits_0_and_is_never_a_baseline(folder, gated, agent, judge, told):
    folder.agent(agent, numbered_cases(3)).suite(judge, **gated)
    assert told in folder.cli("eval", "s", "--name", "e", status=1).out
    assert folder.rows("FROM baselines") == []
    project = folder.open()
    for use in (
        lambda: project.promote_baseline("s", "e"),
        lambda: project.evaluate("s", baseline="e"),
        lambda: project.export_baseline("s", "e"),
    ):
        with pytest.raises(InputError, match="cannot be a baseline"):
            use()


def test_a_score_named_after_a_fault_passes_no_run_and_fails_none(folder):
    rows = [{"task": "t", "output": "a", "score.contains-pii": n, "score.no_pii": 1 - n} for n in (0, 0, 1)]
    with pytest.warns(EverdictWarning, match="contains-pii"):
        card = folder.suite().imported([row | {"id": n} for n, row in enumerate(rows)])
    assert (card.voters, card.verdict.passed, card.verdict.failed) == (["no_pii"], 2, 1)
