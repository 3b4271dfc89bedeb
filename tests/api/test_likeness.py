import random

import pytest

from everdict_dagster.judges.likeness import edit_similarity
from tests.support.samples import builtin


def scores(folder, judge, pairs):
    folder.suite(judge).imported(
        [{"id": f"c{n}", "task": "t", "expected": e, "output": o} for n, (e, o) in enumerate(pairs)]
    )
    return folder.rows("SELECT value, passed, detail FROM scores ORDER BY case_id")


def test_token_f1(folder):
    pairs = [
        ("The Eiffel Tower", "eiffel tower!"),
        ("a b b c", "b c d e"),
        (["x", "New York"], "York"),
        ("x", ""),
        ("", "x"),
    ]
    found = [row[:2] for row in scores(folder, builtin("token-f1", min=0.6), pairs)]
    assert found[:3] == [(1, True), (pytest.approx(4 / 7), False), (pytest.approx(2 / 3), True)]
    assert found[3:] == [(0, False), (None, None)]


def test_edit_similarity_votes_only_with_a_floor(folder):
    assert scores(folder, builtin("edit-similarity"), [("kitten", "sitting")])[0][:2] == (pytest.approx(4 / 7), None)


def test_edit_similarity_agrees_with_the_plain_table():
    chance = random.Random(1)
    for _ in range(300):
        one, other = ("".join(chance.choices("abé", k=chance.randint(least, 40))) for least in (0, 1))
        row = list(range(len(other) + 1))
        for i, left in enumerate(one, 1):
            above, row = row, [i]
            for j, right in enumerate(other):
                row.append(min(above[j] + (left != right), above[j + 1] + 1, row[j] + 1))
        assert edit_similarity(one, other) == pytest.approx(1 - row[-1] / max(len(one), len(other)))


def test_json_fields_names_those_that_differ(folder):
    expected = {"id": 1, "to": {"city": "Rome", "zip": None}, "paid": True, "at": "noon"}
    right = '```json\n{"id": 1.0, "to": {"city": "Rome", "zip": null}, "paid": true}\n```'
    wrong = {"id": 1, "to": {"city": "Oslo"}, "paid": 1, "more": 0}
    judge = builtin("json-fields", ignore=["/at"], extra="forbid")
    found = scores(folder, judge, [(expected, right), (expected, wrong), (expected, "no"), ("words", "{}")])
    assert [row[:2] for row in found] == [(1, True), (0.2, False), (0, False), (None, None)]
    assert found[1][2] == (
        'Fields that differ, 4 of 5: /to/city is "Oslo", not "Rome"; /to/zip is missing; /paid is 1, not true; '
        "/more is not expected"
    )
