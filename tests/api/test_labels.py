"""Labels on a scale or as choices, from an import, a sheet or a queue."""

import csv
import json
from collections import Counter

import pytest

from everdict_dagster.operations.results.sample import consensus
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.samples import split_of_task

SCALE = {"scale": [1, 5], "passThreshold": 3.5}
RATED = [
    {"id": "a", "task": "t", "output": "x", "ann": 5, "bo": 2.0, "why": "Thin.", "faults": "Too short; rude"},
    {"id": "b", "task": "u", "output": "y", "ann": 1, "bo": 2, "why": None, "faults": ["too  short"]},
]
PEOPLE = {"label.ann": "ann", "label.bo": "bo", "reason.bo": "why", "modes.bo": "faults"}


def agreed(project, suite="s"):
    by_case = {}
    for one in project.judgments.all(suite=suite):
        by_case.setdefault(one.case_id, []).append(one)
    form = next(spec.labels for spec in project.config.suites if spec.id == suite)
    return {case: consensus(group, {}, form) for case, group in by_case.items()}


def test_several_peoples_ratings_come_in_with_the_runs_once(folder):
    folder.suite(labels=SCALE)
    for _ in range(2):
        folder.imported(RATED, mapping=PEOPLE)
    assert folder.rows("SELECT case_id, participant, value, verdict, reason FROM judgment_history ORDER BY ALL") == [
        ("a", "ann", 5, "yes", None),
        ("a", "bo", 2, "no", "Thin."),
        ("b", "ann", 1, "no", None),
        ("b", "bo", 2, "no", None),
    ]
    assert agreed(folder.open()) == {"a": (3.5, None, True), "b": (1.5, None, False)}
    assert folder.rows("SELECT DISTINCT metadata FROM runs") == [(None,)], "no judge can be shown the labels"
    counted = [(one["mode"], one["runs"], one["judgedRuns"]) for one in folder.json("judgments", "modes", "s")]
    assert counted == [("too short", 2, 2), ("rude", 1, 2)]
    folder.suite(labels={"scale": [0, 100]})
    assert agreed(folder.open())["a"] == (62.5, None, None)


@pytest.mark.parametrize(
    ("labels", "mapping", "said"),
    [
        ({}, PEOPLE, "line 1, `label.ann`: The verdict must be yes or no, not '5'"),
        ({"scale": [2, 5]}, PEOPLE, "line 2, `label.ann`: The label must be a number from 2 to 5"),
        (SCALE | {"modes": ["rude"]}, PEOPLE, "no failure mode 'too short'"),
        (SCALE, {"label.ann": "ann", "reason.bo": "why"}, "Map `label.bo` too"),
        (SCALE, {"label.ann": "ann", "label.cy": "cy"}, "there is no 'cy'"),
    ],
)
def test_a_bad_label_imports_nothing(folder, labels, mapping, said):
    with pytest.raises(InputError, match=said):
        folder.suite(labels=labels).imported(RATED, mapping=mapping)
    assert not folder.has_store


def test_a_sheet_asks_in_the_suites_form_and_a_tie_is_no_fail(folder):
    folder.suite(labels={"choices": {"good": 1, "bad": 0, "tie": 0.5}}).imported(RATED)
    judgments = folder.open().judgments
    [sheet] = judgments.export_sheets("s", folder.path / "sheet.csv", reviewers=["ann"])
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert rows[0]["answer_with"] == "good, bad or tie"
    filled = [row | {"label": said} for row, said in zip(rows, ("Good", "tie"), strict=True)]
    judgments.import_sheet("s", folder.write("filled.jsonl", filled))
    assert agreed(folder.open()) == {"a": (1, "good", True), "b": (0.5, "tie", None)}
    assert folder.rows("SELECT yes, no, yes_weight FROM judged_items WHERE case_id = 'b'") == [(0, 0, 0.5)]
    assert "good, bad or tie" in folder.cli("judgments", "record", "s", "e", "a", "yes", status=2).err


@pytest.mark.slow
def test_the_teaching_queue_starts_where_judges_differ_and_corrects_no_pass_rate(folder):
    rows = [{"id": n, "task": f"t{n}", "output": "x", "score.a": 1, "score.b": int(n != 10)} for n in range(12)]
    folder.suite().imported(rows)
    project = folder.open()
    asked_about = [one.run.case.id for one in project.judgments.queue("s", "e", "teach")]
    assert asked_about[0] == "10"
    assert set(asked_about) == {str(n) for n in range(12) if split_of_task(f"t{n}") != "test"}
    review = project.judgments.review("s", "e", "teach")
    while asked := review.step(0, None).asked:
        review.answer(asked.run.id, {0: "no"}, "", None, [])
    sample = project.judgments.draw_sample("s", size=12)
    review = project.judgments.review("s", "e", "sample")
    assert (review.step(0, None).done, review.step(0, None).corrected.judged) == (0, 0)
    review.answer(sample[0], {0: "no"}, "", None, review.step(0, None).asked.seen)
    assert review.step(0, None).corrected.judged == 1


@pytest.mark.slow
def test_pandalm_and_hanna_import_as_they_are(folder, data):
    choices = {"choices": {1: 1, 2: 0, 0: 0.5}, "aliases": {"Tie": 0}}
    suites = [{"id": "pairs", "labels": choices}, {"id": "stories", "labels": SCALE}]
    project, pairs = folder.configure(suites=suites).open(), data / "pandalm/testset-v1.json"
    mapping = {"caseId": "idx", "output.1": "response1", "output.2": "response2"}
    mapping |= {f"label.p{n}": f"annotator{n}" for n in (1, 2, 3)}
    project.import_runs("pairs", pairs, name="people", mapping=mapping)
    people = agreed(project, "pairs")
    assert Counter(one.label for one in people.values()) == {"0": 105, "1": 422, "2": 472}

    replies = pairs.with_name("gpt-3.5-turbo-testset-v1.json")
    joined = [a | b for a, b in zip(json.loads(pairs.read_text()), json.loads(replies.read_text()), strict=True)]
    mapping = {"caseId": "idx", "score.gpt": "gpt_result"}
    with pytest.warns(EverdictWarning, match=r"'garbage' \(25\)"):
        project.import_runs("pairs", folder.write("gpt.jsonl", joined), name="gpt", mapping=mapping)
    said = folder.rows("SELECT case_id, label FROM scores WHERE status = 'measured'")
    assert (sum(people[case].label == label for case, label in said), len(said)) == (697, 974)

    mapping = {f"label.r{n}": f"rater{n}" for n in (1, 2, 3)} | {"score.chatgpt": "ChatGPT"}
    project.import_runs("stories", data / "hanna/coherence.csv", name="all", mapping=mapping)
    people = agreed(project, "stories")
    assert (len(people), people["0"].value, people["0"].passed) == (1056, pytest.approx(11 / 3), True)
