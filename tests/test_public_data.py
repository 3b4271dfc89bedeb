"""Real files with known answers: GSM8K (OpenAI) and tau-bench (Sierra)."""

from itertools import permutations

import dagster as dg
import pytest
from conftest import builtin, code_judge

from everdict_dagster import build_definitions

GSM8K_CORRECT = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}
LAST_ANSWER = """
    import json, re, sys
    def final(text):
        return [line.replace(",", "").strip() for line in re.findall(r"A: (.*)", text)][-1:]
    context = json.load(open(sys.argv[1]))
    correct = final(context["trace"][-1]["text"]) == final(context["case"]["expected"])
    print(json.dumps({"graderId": "q", "metric": "judge", "value": int(correct), "pass": correct}))
"""
TAU = ["caseId=task_id", "trial=trial", "task=/info/task/instruction", "messages=traj", "score.reward=reward"]


def import_gsm8k(folder, data, system):
    maps = ["task=question", "expected=ground_truth", f"output=/{system}/solution"]
    file = data / "gsm8k/example_model_solutions.jsonl"
    return folder.json("import", "s", file, "--name", system, *(f"--map={pair}" for pair in maps))


def test_gsm8k_in_docker_through_the_cli(folder, data, image):
    folder.suite(code_judge(LAST_ANSWER, image=image))
    verdicts = {system: import_gsm8k(folder, data, system)["verdict"] for system in GSM8K_CORRECT}
    assert {system: verdict["passed"] for system, verdict in verdicts.items()} == GSM8K_CORRECT
    assert {verdict["passed"] + verdict["failed"] for verdict in verdicts.values()} == {1319}


def test_gsm8k_in_docker_through_dagster(folder, data, image):
    folder.suite()
    for system in GSM8K_CORRECT:
        import_gsm8k(folder, data, system)
    job = build_definitions(folder.suite(code_judge(LAST_ANSWER, image=image)).open()).resolve_job_def("s_evaluate")
    passed = {}
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("s_evaluations", list(GSM8K_CORRECT))
        for system in GSM8K_CORRECT:
            [made] = job.execute_in_process(instance=instance, partition_key=system).asset_materializations_for_node(
                "s_scorecard"
            )
            passed[system] = made.metadata["passed"].value
    assert passed == GSM8K_CORRECT


def test_tau_bench_gives_its_published_figures(folder, data):
    folder.suite(builtin("steps"))
    card = folder.json(
        "import", "s", data / "tau-bench/gpt-4o-airline.json", "--name", "gpt-4o", *(f"--map={pair}" for pair in TAU)
    )
    assert list(card["trials"]["passPowK"].values()) == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert list(card["trials"]["passAtK"].values()) == pytest.approx([0.42, 0.5667, 0.66, 0.72], abs=5e-5)
    assert (card["cases"], card["runs"], round(card["verdict"]["stderr"], 4)) == (50, 200, 0.0522)
    assert folder.json("sql", "SELECT count(*) AS n FROM events WHERE kind = 'tool_call'") == [{"n": 1164}]


def test_gsm8k_compared(folder, data):
    folder.configure(runtime="local").suite(code_judge(LAST_ANSWER))
    for system in ("175b_finetuning", "175b_verification"):
        import_gsm8k(folder, data, system)
    forward = folder.json("compare", "s", "175b_finetuning", "175b_verification")
    assert (len(forward["fixed"]), len(forward["broke"]), forward["decision"]) == (360, 76, "pass")
    assert (round(forward["verdict"]["delta"], 4), round(forward["verdict"]["stderr"], 4)) == (0.2153, 0.0147)
    assert folder.json("compare", "s", "175b_verification", "175b_finetuning", status=1)["decision"] == "block"


def test_one_system_compared_with_itself_always_passes(folder, data):
    project, mapping = folder.suite().open(), dict(pair.split("=") for pair in TAU)
    for trial in "0123":
        project.import_runs(
            "s", data / "tau-bench/gpt-4o-airline.json", name=trial, mapping=mapping, where={"trial": trial}
        )
    comparisons = [project.compare("s", *pair) for pair in permutations("0123", 2)]
    assert [comparison.decision for comparison in comparisons] == ["pass"] * 12
    flips = [len(comparison.broke + comparison.fixed) for comparison in comparisons]
    assert (min(flips), max(flips)) == (11, 19)
