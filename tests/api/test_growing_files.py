"""A watched folder, through Dagster's ticks and runs."""

import hashlib
import json
import os
import time

import pytest
from fsspec.implementations.local import LocalFileSystem

from everdict_dagster import build_definitions
from tests.support.dagster_runs import Daemon, materialize, shown, tick
from tests.support.samples import MATCH, numbered_cases

pytestmark = pytest.mark.slow

COUNTING = "def answer(case):\n    open(__file__ + '.calls', 'a').write('.')\n    return case.task"


def rows(*numbers, **more):
    return [{"task": f"q{number}", "output": "a", "expected": "a", **more} for number in numbers]


def lines(*numbers, **more):
    return "".join(json.dumps(row) + "\n" for row in rows(*numbers, **more))


class Inbox:
    def __init__(self, folder, instance, **watch):
        self.folder, self.instance, self.cursor, self.writes = folder, instance, None, 0
        (folder.path / "inbox").mkdir(exist_ok=True)
        self.configure(**watch)

    def configure(self, **watch):
        self.project = self.folder.suite(MATCH, watch={"path": "inbox", **watch}).open()
        self.definitions = build_definitions(self.project)

    def path(self, name):
        return self.folder.path / "inbox" / name

    def write(self, name, text, mode="a"):
        with self.path(name).open(mode) as file:
            file.write(text)
        self.writes += 1
        os.utime(self.path(name), (self.writes, self.writes))

    def tick(self):
        result = tick(self.definitions, self.instance, "s_import_sensor", self.cursor)
        self.cursor = result.cursor
        return [request.partition_key for request in result.run_requests]

    def run(self, key):
        """With no tag, as the button Materialize does. Returns the tasks of its runs."""
        materialize(self.definitions, self.instance, key)
        store = self.project._context.store
        with store.connect("s", key) as connection:
            cases = connection.execute("SELECT case_json FROM stored.runs ORDER BY position, trial").fetchall()
        assert store.scorecard("s", key).runs == len(cases)
        return " ".join(json.loads(case)["task"] for (case,) in cases)

    def settle(self):
        return [self.run(key) for key in self.tick()]


@pytest.fixture
def inbox(folder, instance):
    return Inbox(folder, instance)


def test_appended_rows_are_imported_alone_and_half_a_line_waits(inbox):
    inbox.write("runs.2027-01-01.jsonl", lines(1, 2, 3))
    [first] = inbox.tick()
    assert first.startswith("runs-2027-01-01-")
    inbox.write("runs.2027-01-01.jsonl", lines(4, 1) + lines(6)[:20])
    assert inbox.settle() == ["q4 q1"]
    assert inbox.run(first) == "q1 q2 q3"
    inbox.cursor = None
    assert inbox.tick() == []
    inbox.write("runs.2027-01-01.jsonl", lines(6)[20:])
    assert inbox.settle() == ["q6"]


def test_twelve_growing_files_give_each_row_once(inbox):
    for numbers in ((1, 2, 3), (4, 5)):
        for file in range(12):
            inbox.write(f"{file}.jsonl", lines(*numbers))
        assert inbox.settle() == [" ".join(f"q{number}" for number in numbers)] * 12


def test_a_csv_file_keeps_its_header_and_half_a_cell_waits(inbox):
    inbox.write("runs.csv", "task,expected,output\n")
    assert inbox.tick() == []
    inbox.write("runs.csv", "q1,a,a\n")
    assert inbox.settle() == ["q1"]
    inbox.write("runs.csv", '"q\n2",a,a\nq3,abc,a')
    assert inbox.settle() == ["q\n2"]
    inbox.write("runs.csv", "bc\n")
    assert inbox.settle() == ["q3"]
    inbox.write("whole.csv", "task,expected,output\nq8,a,a\nq9,a,a")
    os.utime(inbox.path("whole.csv"), (time.time() - 6,) * 2)
    assert inbox.tick() == []
    inbox.write("whole.csv", "")
    assert inbox.settle() == ["q8 q9"]


@pytest.mark.parametrize("rotated", ["runs.jsonl.1", "a.2027-01-01.jsonl"])
def test_a_rotated_file_is_followed(inbox, rotated):
    inbox.write("runs.jsonl", lines(1, 2))
    [late] = inbox.tick()
    inbox.write("runs.jsonl", lines(3))
    inbox.path("runs.jsonl").rename(inbox.path(rotated))
    inbox.write("runs.jsonl", lines(4))
    assert (sorted(inbox.settle()), inbox.run(late)) == (["q3", "q4"], "q1 q2")


@pytest.mark.parametrize(
    ("after", "imported"),
    [((1, 2, 3, 4), ["q4"]), ((4, 1, 2, 3), ["q4"]), ((1, 2), []), ((3, 4), ["q4"]), ((1, 9, 3), ["q1 q9 q3"])],
)
def test_a_file_that_is_written_anew(inbox, after, imported):
    inbox.write("runs.json", json.dumps(rows(1, 2, 3)))
    inbox.settle()
    inbox.write("runs.json", json.dumps(rows(*after)), "w")
    assert inbox.settle() == imported


def test_another_map_does_not_make_old_rows_new(inbox):
    inbox.write("runs.jsonl", lines(1, said="b"))
    inbox.settle()
    inbox.configure(map={"output": "said"})
    inbox.write("runs.jsonl", lines(2, said="b"))
    assert inbox.settle() == ["q2"]


def test_a_failed_file_is_tried_again_and_no_agent_runs(folder, instance):
    inbox = Inbox(folder.agent(COUNTING, numbered_cases(3)), instance)
    inbox.write("runs.jsonl", lines(1) + "oops\n")
    [key] = inbox.tick()
    for name, cause in ((key, r"inbox/runs\.jsonl, line 2"), ("gone-0123456789", "named after a watched file")):
        with pytest.raises(Exception, match=cause):
            inbox.run(name)
    inbox.write("runs.jsonl", lines(1, 2), "w")
    assert (inbox.run(key), inbox.tick()) == ("q1 q2", [])
    inbox.write("runs.jsonl", "oops\n")
    [second] = inbox.tick()
    inbox.write("runs.jsonl", lines(1, 2, 3), "w")
    assert (inbox.tick(), inbox.run(second)) == ([second], "q3")
    inbox.path("runs.jsonl").unlink()
    assert inbox.run(key) == "q1 q2"
    assert not (folder.path / "agent.py.calls").exists()


def test_what_the_first_release_imported_is_not_imported_again(inbox):
    for name in ("same.1.jsonl", "grown.1.jsonl"):
        inbox.write(name, lines(1, 2, 3))
        digest = hashlib.sha256(inbox.path(name).read_bytes()).hexdigest()[:10]
        inbox.folder.json("import", "s", str(inbox.path(name)), "--name", f"{name.partition('.')[0]}-{digest}")
    inbox.write("grown.1.jsonl", lines(4, 5))
    assert inbox.settle() == ["q4 q5"]


def test_a_sample_takes_the_same_cases_from_any_file_with_all_their_trials(folder, instance):
    inbox = Inbox(folder, instance, sample=0.25)
    inbox.write("a.jsonl", "".join(lines(n, id=f"c{n}", trial=trial) for trial in (0, 1) for n in range(400)))
    inbox.write("b.jsonl", "".join(lines(n, id=f"c{n}") for n in reversed(range(400))))
    twice, once = (tasks.split() for tasks in inbox.settle())
    assert 75 < len(once) < 125
    assert sorted(twice) == sorted(once * 2)
    left_out = next(n for n in range(400) if f"q{n}" not in once)
    inbox.write("b.jsonl", lines(left_out, id=f"c{left_out}"))
    assert inbox.tick() == []


def gated(inbox, alerts, **gate):
    inbox.project = inbox.folder.suite(MATCH, watch={"path": "inbox"}, gate=gate).open()
    inbox.definitions = build_definitions(inbox.project, on_regression=lambda context, card: alerts.append(card))
    tick(inbox.definitions, inbox.instance, "s_regression_sensor")


def test_of_new_traffic_only_a_file_under_the_floor_alerts(inbox):
    gated(inbox, alerts := [], floors={"verdict": 0.8})
    for name, text in (("a", lines(1, 2)), ("b", lines(3, 4)), ("c", lines(5, 6, output="no"))):
        inbox.write(f"{name}.jsonl", text)
    inbox.settle()
    tick(inbox.definitions, inbox.instance, "s_regression_sensor")
    [card] = alerts
    assert (card.evaluation[0], card.gate.decision) == ("c", "block")
    assert card.gate.reasons[0] == "verdict is 0, under its floor of 0.8."


def test_a_file_that_cannot_be_read_alerts_once_for_each_cause(inbox):
    gated(inbox, alerts := [])
    for count, text, mode in ((1, lines(1) + "oops\n", "a"), (1, lines(2), "a"), (2, lines(1, 2) + "oops\n", "w")):
        inbox.write("runs.jsonl", text, mode)
        [request] = tick(inbox.definitions, inbox.instance, "s_import_sensor").run_requests
        tags = request.tags | {"dagster/run_key": request.run_key}  # as the daemon does
        for _ in range(2):
            materialize(inbox.definitions, inbox.instance, request.partition_key, tags=tags, raise_on_error=False)
            tick(inbox.definitions, inbox.instance, "s_regression_sensor")
        assert len(alerts) == count
    assert "runs.jsonl, line 2" in alerts[0].gate.reasons[0]
    assert list(Daemon(inbox.instance).settle(inbox.definitions)) == [request.partition_key]


def test_a_sampled_scorecard_states_its_share(folder, instance):
    inbox = Inbox(folder, instance, sample=0.5)
    inbox.write("a.jsonl", lines(*range(20)))
    [key] = inbox.tick()
    inbox.configure()  # the share is that of when the runs arrived
    card = shown(materialize(inbox.definitions, instance, key))["s/scorecard"]
    assert card["sample"] == f"{card['passed']} of the 20 runs that arrived ({5 * card['passed']}%)"


def test_a_file_that_may_not_be_opened_fails_alone_until_it_may(inbox, monkeypatch):
    def refusing(self, path, *args, get_file=LocalFileSystem.get_file):
        if path.endswith("a.jsonl"):  # no mode keeps root out
            raise PermissionError(13, "Permission denied", path)
        get_file(self, path, *args)

    inbox.write("a.jsonl", lines(1))
    inbox.write("b.jsonl", lines(2))
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "get_file", refusing)
        locked, other = sorted(inbox.tick())
        assert (inbox.run(other), inbox.tick()) == ("q2", [])
        with pytest.raises(Exception, match="Permission denied"):
            inbox.run(locked)
    assert (inbox.tick(), inbox.run(locked)) == ([locked], "q1")
