"""`params`, `matrix` and several harnesses in one command."""

import pytest

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import InputError
from tests.support.dagster_runs import materialize, shown

MATCH = {"id": "match", "kind": "builtin", "grader": "answer-match"}
CASES = [{"id": f"c{n}", "task": "2+2", "expected": "4"} for n in range(12)]
GOOD, POOR = "agent+tone-good", "agent+tone-poor"


def project(folder, provider, settings=None, **spec):
    folder.write("cases.jsonl", CASES)
    harness = {"id": "agent", "kind": "model", "model": "m", "system": "Be {tone}.", **spec}
    folder.configure(
        datasets=[{"id": "d", "path": "cases.jsonl"}], harnesses=[{"matrix": {"tone": ["good", "poor"]}, **harness}]
    )
    provider.reply = lambda call: "4" if "Be good." in call.text else "5"
    return folder.suite(MATCH, **{"gate": {}, "trials": 1, **(settings or {})})


@pytest.mark.slow
def test_a_python_agent_gets_each_combination(folder):
    source = "def answer(case, a, b, base):\n    return str(base + a * b)"
    folder.agent(source, CASES[:2], params={"base": 2}, matrix={"b": [1, 2], "a": [2]}).suite(MATCH)
    cards = folder.open().evaluate("s")
    assert [(card.harness.id, card.harness.variant, card.verdict.passed) for card in cards] == [
        ("agent+a-2+b-1", {"a": 2, "b": 1}, 2),
        ("agent+a-2+b-2", {"a": 2, "b": 2}, 0),
    ]
    assert [card.latency_ms.count for card in cards] == [2, 2]
    assert "agent+a-2+b-2" in cards._repr_html_()


@pytest.mark.slow
def test_each_variant_has_its_own_baseline_and_the_worst_decides(folder, provider):
    table = project(folder, provider).cli("eval", "s", "--name", "one", "--promote", "--report", "r.md").out
    [good, poor] = [line for line in table.splitlines() if "one+agent" in line]
    assert all(text in good for text in ("100.0%", "12 of 12", "$0.0240"))
    assert "0 of 12" in poor
    assert {file.name for file in folder.path.glob("r*.md")} == {f"r-{GOOD}.md", f"r-{POOR}.md"}

    provider.reply = "5"
    cards = folder.json("eval", "s", "--name", "two", status=1)
    gates = [(card["gate"]["baseline"], card["gate"]["decision"]) for card in cards]
    assert gates == [(f"one+{GOOD}", "block"), (f"one+{POOR}", "pass")]

    opened = folder.open()
    opened.promote_baseline("s", f"two+{POOR}")
    opened.prune("s", keep=0)
    kept = [(one.evaluation, one.is_baseline) for one in opened.evaluations()]
    assert kept == [(f"one+{GOOD}", True), (f"two+{POOR}", True)]


def test_a_new_matrix_is_held_to_the_baseline_that_the_suite_had(folder, provider):
    project(folder, provider, matrix={}, params={"tone": "good"}).open().evaluate("s", name="before")
    cards = project(folder, provider).open().evaluate("s")
    assert [(card.gate.baseline, card.gate.decision) for card in cards] == [("before", "pass"), ("before", "block")]


@pytest.mark.slow
def test_a_stopped_command_resumes_without_repeating_the_finished(folder, provider):
    dear = provider.binding(id="dear", price={"input": 100, "output": 100})
    folder.configure(models=[provider.binding(), dear])
    spec = {"matrix": {"model": ["dear", "m"]}, "params": {"tone": "good"}}
    project(folder, provider, {"gate": None, "budget": {"usd": 0.2}, "concurrency": 1}, **spec)
    assert [card["harness"]["id"] for card in folder.json("eval", "s", status=3)] == ["agent+model-m"]
    project(folder, provider, {"gate": None}, **spec)
    assert len(folder.json("eval", "s")) == 2
    assert len(provider.calls) == 24
    folder.cli("eval", "s")
    assert len(provider.calls) == 48


def test_each_repeated_harness_is_evaluated_once_all_are_checked(folder, provider):
    project(folder, provider, {"gate": None}, matrix={"tone": ["good", "poor", "Not a word!"]})
    folder.cli("eval", "s", "--harness", GOOD, "--harness", "agnet", status=2)
    assert not provider.calls
    cards = folder.json("eval", "s", "--harness", POOR, "--harness", GOOD, "--limit", "1")
    assert [card["harness"]["id"] for card in cards] == [POOR, GOOD]


@pytest.mark.slow
def test_dagster_has_a_partition_for_each_and_shows_the_table(folder, provider, instance):
    opened = project(folder, provider).open()
    definitions = build_definitions(opened)
    keys = opened.steps("s").harness_keys()
    assert [key.partition("@")[0] for key in keys] == [GOOD, POOR]
    last = [shown(materialize(definitions, instance, key))["s/scorecard"] for key in keys][-1]
    assert last["decision"] == "no_baseline"
    assert ("12 of 12" in last["variants"], "0 of 12" in last["variants"]) == (True, True)


@pytest.mark.parametrize(
    ("matrix", "told"),
    [
        ({"tone": []}, "at least 1"),
        ({"tone": ["a", "A"]}, "Two values"),
        ({"tone": ["a"], "temperature": [0, 1]}, "under `models`"),
        ({"tone": list(range(300))}, "300 combinations"),
    ],
)
def test_a_wrong_matrix_is_refused(folder, provider, matrix, told):
    with pytest.raises(InputError, match=told):
        project(folder, provider, matrix=matrix).open()
