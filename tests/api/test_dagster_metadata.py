import base64
import re
from xml.etree import ElementTree

import pytest

from everdict_dagster.dagster_defs import metadata
from tests.support.samples import MATCH

CASE = r"#### Case \[(.*)\]\(\S+\) (.*)"

MARKUP = "![x](http://127.0.0.1/x) | <b>"


def rows(answers):
    return [{"id": case, "task": f"say {case}", "expected": case, "output": said} for case, said in answers.items()]


def shown(folder, name):
    project = folder.open()
    card, steps = project.scorecard("s", name), project.steps("s")
    explanation = steps.explain(card)
    return metadata.of_scorecard(card, steps.trend(card), explanation), metadata.of_comparison(card.gate, explanation)


def test_a_failed_gate_leads_with_the_cases_that_decided_it(folder):
    good = {f"old{n}": "wrong" for n in range(12)} | {f"c{n}": f"c{n}" for n in range(12)} | {"vital": "vital"}
    folder.suite(MATCH, gate={"critical": ["vital"]}).imported(rows(good), "good")
    folder.imported(rows(good | {"c3": "no", "vital": MARKUP}), "bad")
    card, gate = shown(folder, "bad")
    for text in (card["scorecard"].value, gate["comparison"].value):
        assert text.startswith("### Gate: block. Critical cases broke: vital.")
        assert re.findall(CASE, text) == [("vital", "is critical, and broke"), ("c3", "broke")]
        assert "| Answer | c3 | no |" in text
        assert "![x]" not in text
        assert "<b>" not in text
    text = card["scorecard"].value
    assert "[c3](http://127.0.0.1:8750/ui/suites/s/evaluations/bad/run?case=c3)" in text
    assert text.index("Pass rate over time") < text.index("#### Case") < text.index("match@")
    chart = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^)]+)", text)[1]))
    assert "baseline, 52.0%" in chart.itertext()
    assert card["changed_from_baseline"] == "the imported runs"


def test_a_floor_shows_failing_cases_and_a_lost_case_its_baseline(folder):
    folder.suite(MATCH, gate={"floors": {"verdict": 0.9}}).imported(rows({"a": "a", "b": "no"}), "low")
    assert re.findall(CASE, shown(folder, "low")[1]["comparison"].value) == [("b", "fails")]
    folder.suite(MATCH, gate={}).imported(rows({"a": "a", "b": "b"}), "whole")
    folder.open().promote_baseline("s", "whole")
    folder.imported(rows({"a": "a"}), "part")
    text = shown(folder, "part")[1]["comparison"].value
    assert ("b", "is absent, changed or undecided") in re.findall(CASE, text)
    assert "| Answer | b | – |" in text


@pytest.mark.slow
def test_what_changed_from_the_baseline_is_named(folder):
    cases = [{"id": "a", "task": "a", "expected": "a"}]
    folder.agent("def answer(case): return case.task", cases).suite(MATCH, trials=1, gate={})
    folder.open().evaluate("s", name="first")
    folder.write("agent.py", "def answer(case): return case.task.lower()")
    folder.write("cases.jsonl", [*cases, {"id": "b", "task": "b", "expected": "b"}])
    folder.open().evaluate("s", name="second")
    assert (
        shown(folder, "second")[0]["changed_from_baseline"]
        == "the agent's source; the file agent.py; the dataset (1 → 2 cases)"
    )
