"""Looking into evaluations from the terminal and from Python."""

import json

import pytest

from everdict_dagster.records.base.errors import ConflictError, InputError
from everdict_dagster.reports.rich_text import rich
from tests.support.public_data import TAU
from tests.support.samples import BREAKS_TEN, ECHO, MATCH, answers, builtin, model_judge, numbered_cases


def ids(page):
    return [run.case_id for run in page.runs]


def test_aliases_stand_for_evaluations_unless_one_has_that_name(folder):
    folder.suite(MATCH)
    for name, wrong in (("a", ()), ("b", [1]), ("c", [2, 3])):
        folder.imported(answers(wrong), name)
    project = folder.open()
    assert [project.scorecard("s", name).evaluation for name in ("baseline", "previous", "latest")] == ["a", "b", "c"]
    assert project.compare("s", "previous", "b").baseline == "a"
    assert folder.imported(answers(), "d", baseline="previous").gate.fixed == ["c2", "c3"]
    folder.imported(answers(), "previous")
    assert project.scorecard("s", "previous").evaluation == "previous"


def test_runs_are_filtered_searched_and_sorted(folder):
    folder.suite(MATCH).imported(answers([0, 1]), "a")
    rows = [row | {"size": str(n), "lang": "de" if n % 2 else None} for n, row in enumerate(answers([1, 7]))]
    rows[5]["output"] = 'Say "Größe"\nnow'
    folder.imported(rows, "b")
    project = folder.open()
    page = project.runs("s", "b", limit=4)
    assert (ids(page), page.against) == (["c5", "c7", "c1", "c0"], "a")
    assert page.counts == {"all": 40, "broke": 2, "fixed": 1, "failed": 3, "undecided": 0, "flaky": 0, "passed": 37}
    assert ids(project.runs("s", "b", sort="-size", where={"lang": None}, limit=2)) == ["c38", "c36"]
    assert ids(project.runs("s", "b", where={"match": "fail", "size": 7})) == ["c7"]
    assert [ids(project.runs("s", "b", search=text)) for text in ('"GRÖßE"', "assistant", "%")] == [["c5"], [], []]
    assert [one.value for one in project.slices("s", "b", "size")][:2] == ["0 to 7", "8 to 15"]
    for where, told in (({"lnag": "de"}, "Did you mean 'lang'"), ({"lang": "fr"}, "no run whose lang is 'fr'")):
        with pytest.raises(InputError, match=told):
            project.runs("s", "b", where=where)


def test_slices_by_tag_are_the_scorecards(folder):
    rows = [row | {"tags": ["odd" if n % 2 else "even", "all"]} for n, row in enumerate(answers(range(9)))]
    card = folder.suite(MATCH).imported([*rows, *rows[:5]])
    found = {
        one["value"]: (one["passRate"], tuple(one["ci"])) for one in folder.json("slices", "s", "e", "--by", "tag")
    }
    assert found == {one.tag: (one.pass_rate, one.ci) for one in card.slices}


def test_tau_benchs_failures(folder, data):
    project = folder.suite().open()
    project.import_runs("s", file := data / "tau-bench/gpt-4o-airline.json", name="e", mapping=TAU)
    booked = [
        row["reward"]
        for row in json.loads(file.read_text())
        if any(turn.get("name") == "book_reservation" for turn in row["traj"])
    ]
    [booking] = [one for one in project.slices("s", "e", "tool") if one.value == "book_reservation"]
    assert (booking.passed, booking.failed) == (booked.count(1), booked.count(0))
    commonest = next(one for one in project.failures("s", "e") if one.kind == "tool error")
    assert (commonest.subject, project.runs("s", "e", where=[commonest.where]).total) == (
        "book_reservation",
        commonest.runs,
    )


def test_a_case_that_broke_in_four_trials_is_one_row_beside_a_trial_that_passed(folder):
    def trials(*outputs):
        return [{"id": "c", "task": "t", "expected": "x", "output": output} for output in outputs]

    folder.suite(MATCH).imported(trials("no", "x", "x", "x"), "a")
    folder.imported(trials("no", "no", "x", "no"), "b", baseline="a")
    found = folder.open().run("s", "b", "c")
    assert (found.change, found.runs[0].outcome, found.runs[0].beside, found.runs[0].parts_at) == (
        "broke",
        "failed",
        1,
        1,
    )
    assert folder.open().runs("s", "b", only="broke").total == 1


@pytest.mark.slow
def test_the_baseline_that_is_shown_is_the_one_that_was_compared(folder):
    folder.suite(MATCH).imported(answers(), "main")
    folder.cli("baseline", "export", "s", "-o", "own.json")
    folder.configure(store="other").imported(answers(range(40))[:-1] + answers()[-1:], "main")
    folder.imported(answers([3]), "e", baseline=str(folder.path / "own.json"))
    found = folder.open().run("s", "e", "c3")
    assert (found.change, found.baseline_runs, "is a file" in found.notes[0]) == ("broke", [], True)

    folder.configure(store=".everdict").imported(answers([3]), "e", baseline=str(folder.path / "own.json"))
    never = builtin("regex", "match", pattern="never") | {"version": "2.0.0"}
    folder.configure(judges=[*folder.config["judges"], never], suites=[{"id": "s", "judges": ["match@1.0.0"]}])
    folder.cli("rejudge", "s", "--judge", "match@2.0.0")
    assert [run.outcome for run in folder.open().run("s", "e", "c3").baseline_runs] == ["passed"]


def test_show_has_a_judges_whole_reason_prompt_and_reply(folder, provider):
    folder.suite(model_judge()).imported([{"id": "c", "task": "t", "output": "o"}])
    [lane] = folder.json("show", "s", "latest", "c")["runs"][0]["judges"]
    assert (lane["prompt"].endswith(provider.calls[0].body["messages"][-1]["content"]), lane["usage"]["calls"]) == (
        True,
        1,
    )
    assert lane["scores"][0]["detail"] in lane["replies"][0]
    assert lane["scores"][0]["detail"] in folder.cli("show", "s", "e", "c").out


@pytest.mark.slow
def test_an_ungated_rerun_says_what_changed_and_decides_nothing(folder):
    folder.agent(ECHO, numbered_cases(20), version=None).suite(MATCH).cli("eval", "s", "--limit", 12, "--name", "a")
    folder.write("agent.py", BREAKS_TEN)
    said = folder.cli("eval", "s", "--limit", 12).out
    assert ("Against a, over 12 shared cases" in said, "c0 broke: 0" in said, "the agent's source" in said) == (
        True,
    ) * 3
    card = folder.json("eval", "s", "--against", "a")
    assert (len(card["against"]["broke"]), card["gate"], folder.json("scorecard", "s", "latest")["against"]) == (
        10,
        None,
        None,
    )
    assert "no evaluation" in folder.cli("eval", "s", "--against", "nope", status=2).err
    assert len(folder.json("list")) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.jsonl", '{"question": "q", "answer": "a"}'),
        ("d.json", '[\n  {"id": "c1", "input": "q", "target": "a"}\n]\n'),
        ("d.csv", "\ufeffID;Prompt;Expected Output\r\nc1;q;a"),
    ],
)
def test_a_case_is_added_in_the_files_own_form(folder, name, content):
    file = folder.write(name, content.encode())
    folder.configure(datasets=[{"id": "d", "path": name}]).suite().imported(
        [{"id": "c1", "task": 'a;"b"\nc', "output": "o"}]
    )
    added = folder.json("dataset", "add", "d", "--from", "s/latest/c1", "--expected", "42")["case"]
    assert (added["task"], added["expected"], added["id"] in ("1", "c1-2")) == ('a;"b"\nc', "42", True)
    assert file.read_bytes().startswith(content.encode().rstrip(b"\n]"))
    with pytest.raises(ConflictError, match="already asks"):
        folder.open().add_case("d", "s/e/c1")


def test_a_file_that_cannot_hold_the_case_stays_as_it_is(folder):
    file = folder.write("d.csv", "task\nq\n")
    folder.configure(datasets=[{"id": "d", "path": "d.csv"}]).suite().imported(answers(count=1))
    with pytest.raises(InputError, match="no column that holds this case's `expected`"):
        folder.open().add_case("d", "s/e/c0")
    assert (file.read_text(), list(folder.path.glob(".*.csv"))) == ("task\nq\n", [])


def test_init_keeps_the_store_out_of_git(folder):
    ignored = folder.write(".gitignore", "build/\n.env")
    folder.cli("init")
    assert ignored.read_text().startswith("build/\n.env\n.everdict/\n")


@pytest.mark.parametrize(
    "text",
    [
        "2*1/2 = 1 and 2*3*4",
        "**Sum:** 2**3**2, __init__, a*b*c",
        "> 5",
        "- 5",
        "# add\ndef f():\n    pass",
        "\\(x\\) &lt;",
    ],
)
def test_formatting_swallows_no_character_that_means_something(text):
    assert rich(text).striptags() == " ".join(text.replace("**Sum:**", "Sum:").split())


def test_a_list_keeps_its_numbers():
    assert '<li value="7">pears' in rich("3. apples\n7. pears")


def test_an_evaluation_that_measured_nothing_has_a_report_and_nothing_to_compare(folder):
    folder.suite(builtin("steps")).imported(answers(count=2))
    folder.cli("report", "s", "latest", "r.html")
    assert "Nothing was measured by steps" in (folder.path / "r.html").read_text()
    assert "no other to be compared with" in folder.cli("show", "s", "--only", "broke", status=2).err


def test_the_same_file_under_another_name_is_no_change(folder):
    folder.suite(MATCH).imported(answers(), "a")
    project = folder.open()
    assert project.explain(folder.imported(answers(), "b", baseline="a")).changes == []
    assert project.explain(folder.imported(answers([0]), "c", baseline="a")).changes == ["the imported runs"]


def test_a_judges_bare_id_reads_the_scorecard_that_rejudging_with_it_made(folder):
    versions = [builtin("regex", "other", pattern=pattern) | {"version": n} for n, pattern in (("1", "."), ("2", "^$"))]
    folder.configure(judges=versions, suites=[{"id": "s", "judges": ["other@1"]}]).imported(answers(count=3))
    folder.cli("rejudge", "s", "--judge", "other")
    assert folder.json("scorecard", "s", "e", "--judge", "other")["verdict"]["failed"] == 3
