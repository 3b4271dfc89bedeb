"""The gate of a watched suite, whose files bring new cases."""

import json

import pytest

from tests.support.samples import MATCH

FLOOR = {"floors": {"verdict": 0.8}}


def with_ids(numbers, output="a"):
    return [{"id": f"c{n}", "task": f"q{n}", "expected": "a", "output": output} for n in numbers]


def without(rows, *columns):
    return [{column: value for column, value in row.items() if column not in columns} for row in rows]


def gate_of(folder, before, after, *options, status=0):
    for name, rows in (("before", before), ("after", after)):
        folder.write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    folder.cli("import", "s", folder.path / "before.jsonl", "--name", "before")
    return folder.json("import", "s", folder.path / "after.jsonl", "--name", "after", *options, status=status)["gate"]


@pytest.mark.filterwarnings("ignore:Runs with no task")
@pytest.mark.parametrize(
    ("numbers", "lacking"),
    [(range(20, 36), []), (range(18, 34), []), (range(20, 36), ["id"]), (range(16), ["id", "task"])],
)
def test_new_traffic_that_meets_the_floors_passes(folder, numbers, lacking):
    folder.suite(MATCH, watch={"path": "inbox"}, gate=FLOOR)
    gate = gate_of(folder, without(with_ids(range(20)), *lacking), without(with_ids(numbers), *lacking))
    assert (gate["decision"], gate["reasons"][0]) == ("pass", "The floors are met.")
    assert gate["reasons"][1].startswith("This is new traffic")


@pytest.mark.parametrize("cases", [20, 60])
def test_a_replay_of_the_baseline_is_still_paired(folder, cases):
    folder.suite(MATCH, watch={"path": "inbox"}, gate={})
    gate = gate_of(folder, with_ids(range(20)), with_ids(range(cases), "no"), status=1)
    assert (gate["decision"], len(gate["broke"])) == ("block", 20)


@pytest.mark.parametrize(("settings", "options"), [({}, []), ({"watch": {"path": "inbox"}}, ["--baseline", "before"])])
def test_what_should_be_comparable_and_is_not_stays_red_and_names_the_floor(folder, settings, options):
    folder.suite(MATCH, gate=FLOOR, **settings)
    gate = gate_of(folder, with_ids([1]), with_ids([2], "no"), *options, status=1)
    assert (gate["decision"], gate["reasons"][1]) == ("not_comparable", "verdict is 0, under its floor of 0.8.")
