"""Many systems: their ranking, their trend, the health of cases, and gates decided again by another judge."""

import pytest

from everdict_dagster.records.base.errors import InputError
from tests.support.samples import builtin

LAST_ANSWER = """
    import re
    def correct(answer, expected):
        given, wanted = ([line.replace(",", "").strip() for line in re.findall("A: (.*)", text)][-1:]
                         for text in (answer, expected))
        return given == wanted
"""


def system(folder, name, passes, cases=range(40), trials=1):
    rows = [
        {"caseId": f"c{case}", "task": f"Task {case}", "trial": trial, "output": "x", "ok": passes(case, trial)}
        for case in cases
        for trial in range(trials)
    ]
    return folder.imported(rows, name, mapping={"score.ok": "ok"})


@pytest.mark.slow
def test_gsm8ks_four_systems(folder, data):
    folder.write("scorers.py", LAST_ANSWER)
    project = folder.suite({"id": "q", "kind": "python", "entrypoint": "scorers:correct"}).open()
    for name in ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"):
        mapping = {"task": "question", "expected": "ground_truth", "output": f"/{name}/solution"}
        project.import_runs("s", data / "gsm8k/example_model_solutions.jsonl", name=name, mapping=mapping)
    board = folder.json("leaderboard", "s")
    assert [(one["passed"], one["groups"]) for one in board] == [(742, ["A"]), (515, ["B"]), (458, ["C"]), (286, ["D"])]
    assert board[0]["ci"] == list(project.scorecard("s", "175b_verification").verdict.ci)
    counts = project.health("s").frame().health.value_counts().to_dict()
    assert counts == {"never_passes": 432, "always_passes": 156, "separates": 731}


def test_a_ranking_is_on_shared_cases_and_names_what_it_leaves_out(folder):
    folder.suite()
    system(folder, "elsewhere", lambda case, _: True, cases=range(100, 140))
    system(folder, "weak", lambda case, _: case < 10 or case >= 40, cases=range(42))
    system(folder, "middle", lambda case, _: case < 14)
    system(folder, "good", lambda case, _: case < 18)
    project = folder.open()
    board = project.leaderboard("s")
    assert [(one.evaluation, one.rank, one.pass_rate, one.groups) for one in board] == [
        ("good", 1, 0.45, ["A"]),
        ("middle", 2, 0.35, ["A", "B"]),
        ("weak", 3, 0.25, ["B"]),
        ("elsewhere", None, None, []),
    ]
    assert (board[2].cases_left_out, board[3].note) == (2, "Most of its cases are not those of good.")
    with pytest.raises(InputError, match="No case is in all"):
        project.leaderboard("s", "good", "elsewhere")
    assert [(one.evaluation, one.changed) for one in project.trend("s", last=3)] == [
        ("weak", []),
        ("middle", ["cases"]),
        ("good", []),
    ]


def test_each_kind_of_case_is_told(folder):
    folder.suite()
    system(folder, "a", lambda case, trial: [False, True, trial == 0, True, trial > 0][case], range(5), trials=8)
    system(folder, "b", lambda case, trial: [False, True, trial < 2, False, False][case], range(5), trials=8)
    kinds = [case["health"] for case in folder.json("health", "s")["cases"]]
    assert kinds == ["never_passes", "always_passes", "flaky", "separates", "separates"]


@pytest.mark.slow
def test_judge_diff_tells_the_gate_decisions_that_a_backfill_then_makes(folder):
    strict, lenient = (builtin("answer-match", "m", mode=mode) for mode in ("exact", "contains"))
    folder.suite(strict, lenient | {"version": "2.0.0"}, gate={})
    folder.configure(suites=[{"id": "s", "judges": ["m@1.0.0"], "gate": {"maxDrop": 0.05}}])
    for name, output in {"base": "yes", "wordy": "I say yes", "wrong": "no"}.items():
        folder.imported([{"task": f"Task {n}", "expected": "yes", "output": output} for n in range(12)], name)
    project = folder.open()
    project.rejudge("s", judges=["m@2.0.0"], evaluations=["base", "wordy"])
    diff = project.judges.diff("s", "m@1.0.0", "m@2.0.0")
    assert [(past.before, past.after) for past in diff.gates] == [
        ("no_baseline", "no_baseline"),
        ("block", "pass"),
        ("block", None),
    ]
    assert "1 of 2 past gate decisions would change" in repr(diff)
    assert project.scorecard("s", "wordy").gate.decision == "block"

    project = folder.configure(suites=[{"id": "s", "judges": ["m@2.0.0"], "gate": {"maxDrop": 0.05}}]).open()
    made = [one.decision for one in project.rejudge("s").scorecards]
    assert [past.after for past in project.judges.diff("s", "m@1.0.0", "m@2.0.0").gates] == made
