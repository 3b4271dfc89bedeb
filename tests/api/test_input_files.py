import gzip
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from everdict_dagster import Project
from everdict_dagster.importers.datasets import read_cases
from everdict_dagster.records.base.errors import ConflictError, EverdictWarning, InputError
from everdict_dagster.records.specs.datasets import DatasetSpec
from tests.support.samples import ECHO, MATCH, metric

CLEAN = [
    {"id": "007", "task": 'Say "NA", twice', "expected": "NA", "tags": ["a", "b"], "metadata": {"source": "1.10"}},
    {"id": "2", "task": "Two\nlines; café", "expected": "null", "metadata": {"source": "x"}},
]
CSV = 'id,task,expected,tags,source\n007,"Say ""NA"", twice",NA,"a, b",1.10\n2,"Two\nlines; café",null,,x\n'
SEMICOLONS = (
    ' ID ;Task;EXPECTED;Tags;source\n007;"Say ""NA"", twice";NA;a, b;1.10\n;;;;\n2;"Two\nlines; café";null;;x\n'
)


def cases(folder, name, content, **columns):
    folder.write(name, content)
    return [case.to_json() for case in read_cases(DatasetSpec(id="d", path=name, columns=columns), folder.path)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", CLEAN),
        ("a.json", json.dumps(CLEAN)),
        ("a.json", json.dumps({"name": "mine", "cases": CLEAN})),
        ("a.csv", CSV),
        ("a.CSV", ("\ufeff" + CSV.replace("\n", "\r\n")).encode()),
        ("a.csv", f"Task list, second draft\n\n{SEMICOLONS}\n\n"),
        ("a.tsv", SEMICOLONS.replace(";", "\t").replace("lines\t", "lines;")),
        ("a.yaml", yaml.safe_dump(CLEAN).replace("'007'", "007").replace("'2'", "2").encode()),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
    ],
    ids=range(9),
)
def test_every_form_gives_the_same_cases(folder, name, content):
    assert cases(folder, name, content) == CLEAN


def test_parquet(folder):
    table = pa.Table.from_pylist(CLEAN)
    pq.write_table(table, folder.path / "source")
    assert cases(folder, "a.parquet", (folder.path / "source").read_bytes()) == CLEAN


def test_a_workbook_with_notes_a_title_and_a_number(folder):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (
        ["Our cases"],
        [],
        ["ID", " Task ", "Expected", "Tags", "source"],
        ["007", CLEAN[0]["task"], "NA", "a, b", "1.10"],
        [],
        [2, CLEAN[1]["task"], "null", None, "x"],
    ):
        sheet.append(row)
    book.save(folder.path / "source")
    assert cases(folder, "a.xlsx", (folder.path / "source").read_bytes()) == CLEAN


def test_dataframes_serve_as_a_dataset_and_as_runs(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "question": ["a", "b"], "answer": ["x", None]})
    config = {"datasets": [{"id": "d", "cases": frame}], "judges": [MATCH | {"version": "1"}]}
    project = Project(config | {"suites": [{"id": "s", "dataset": "d", "judges": ["match"]}]}, folder=tmp_path)
    card = project.import_runs("s", pd.DataFrame({"id": [2.0, 1.0], "output": ["y", "x"]}), name="e")
    assert (card.verdict.passed, card.verdict.undecided) == (1, 1)


def test_columns_are_mapped_and_rows_are_numbered_from_0(folder):
    found = cases(folder, "a.jsonl", [{"q": "one", "gold": {"n": 1}}] * 2, task="q", expected="/gold/n")
    assert [(case["id"], case["task"], case["expected"]) for case in found] == [("0", "one", "1"), ("1", "one", "1")]


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.jsonl", '{"task": "a"}\n\n{"task": "b', r"a\.jsonl, line 3: .*cut off"),
        ("a.jsonl", '{"task": "a"}\n[1]', "line 2: expected an object"),
        ("a.jsonl", '{"task": "a"}\n{"task": " "}', "line 2: the task is empty"),
        (
            "a.jsonl",
            '{"id": 1, "task": "a"}\n{"id": "1", "task": "b"}',
            "line 2: the case id '1' is already used at line 1",
        ),
        ("a.jsonl", '{"id": 1, "task": "a"}\n{"task": "b"}', "line 2: this row has no case id"),
        ("a.jsonl", '{"text": "a"}', "line 1: there is no column for `task`.*text"),
        ("a.jsonl", '{"task": "a", "milestones": [{"id": "m"}]}', r"milestones\[0\]: The key 'description' is missing"),
        ("a.jsonl", '{"task": "a", "messages": [{"content": "x"}]}', "line 1: Message 0 has no role"),
        ("a.jsonl", '{"task": ' + "[" * 100_000, "limit of 200 levels"),
        ("a.jsonl", "", "has no cases"),
        ("a.csv", "id,task\n1,a, b\n", "line 2: the row has 3 cells and the header 2"),
        ("a.csv", 'id,task\n1,a\n2,"b\n3,c\n', "line 3: a quote is misplaced or never closed"),
        ("a.csv", "id,text\n1,a\n", "no row names a needed column.*id, text"),
        ("a.csv", "task,Task\na,b\n", "2 columns are named 'task'"),
        ("a.csv", "task\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("a.parquet", "PAR1", "as Parquet"),
        ("a.doc", "", "unknown format. Known: .jsonl"),
    ],
    ids=range(17),
)
def test_a_bad_dataset_gets_its_place_and_cause(folder, name, content, told):
    with pytest.raises(InputError, match=told):
        cases(folder, name, content)


@pytest.mark.slow
def test_a_bad_last_row_exits_2_and_writes_nothing(folder):
    folder.agent(ECHO, '{"task": "a"}\n' * 5000 + "{oops").suite(MATCH)
    assert folder.cli("eval", "s", status=2).err.count("cases.jsonl, line 5001") == 1
    folder.write("cases.jsonl", [{"task": "a"}])
    folder.write("runs.jsonl", '{"output": "a"}\n' * 5000 + "{oops")
    assert "runs.jsonl, line 5001" in folder.cli("import", "s", "runs.jsonl", "--name", "e", status=2).err
    assert not folder.has_store


JUDGE = "judges:\n  - id: j\n    version: 1\n    kind: builtin\n    grader: steps\n"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("suites:\n  - id: s\n    trails: 3\n", "line 3: trails: Unknown key 'trails'. Did you mean 'trials'?"),
        ("suites:\n  - id: s\n    trials: many\n", "line 3: trials: Input should be a valid integer"),
        ("suite: []\n", "line 1: suite: Unknown key 'suite'. Did you mean 'suites'?"),
        ("suites: []\nsuites: []\n", "line 2: cannot read this YAML: the key 'suites' is given twice"),
        ("suites:\n  - {id: s\n", "cannot read this YAML"),
        ("suites:\n  - id: ../s\n", "line 2: id: '../s' is not allowed"),
        (JUDGE + "suites:\n  - id: s\n    judges: [j@2]\n", "line 8: There is no version of the judge 'j' named '2'"),
        (JUDGE + "    config: {maks: 1}\n", "line 6: config.maks: Unknown key 'maks'. Known: max."),
        (JUDGE.replace("steps", "stepz"), "line 5: grader: There is no built-in grader 'stepz'. Did you mean 'steps'?"),
        (JUDGE.replace("    grader: steps\n", ""), "line 2: The key 'grader' is missing"),
        ("judges: [specs/*.yaml]\n", "line 1: no file matches"),
        ("a: &a [*a]\n", "nested deeper"),
        ("- a\n", "expected keys"),
        ("a: " + "[" * 50_000, "nest"),
    ],
    ids=range(14),
)
def test_a_bad_project_file_gets_its_line_and_cause(folder, text, told):
    folder.write("everdict.yaml", text)
    with pytest.raises(InputError) as raised:
        folder.open()
    assert told in str(raised.value)
    assert "everdict.yaml" in str(raised.value)


def test_yaml_values_stay_as_typed(folder):
    folder.write(
        "everdict.yaml",
        "judges:\n- {id: no, version: 1.10, kind: builtin, grader: answer-match, config: {expect: 007}}",
    )
    [judge] = folder.open().config.judges
    assert (judge.id, judge.version, judge.config) == ("no", "1.10", {"expect": "007"})


def test_a_question_needs_no_quotes(folder):
    folder.write("everdict.yaml", "judges:\n- {id: j, version: 1, kind: model, model: m, rubric: Is it helpful?}")
    assert folder.open().config.judges[0].rubric == "Is it helpful?"


def test_an_unknown_key_in_a_spec_file_is_a_warning(folder):
    folder.write("specs/j.json", json.dumps(MATCH | {"version": "1.0.0", "category": "x"}))
    with pytest.warns(EverdictWarning, match=r"j\.json: ignoring the unknown key 'category'"):
        assert folder.configure(judges=["specs/*.json"]).open().config.judges[0].id == "match"


def test_repeated_ids_become_trials_and_where_keeps_row_numbers(folder):
    folder.suite(MATCH)
    card = folder.imported([{"id": "a", "output": text, "expected": "x"} for text in "xyx"])
    assert (card.cases, card.runs, card.trials.flaky_cases) == (1, 3, 1)
    folder.imported([{"split": n % 2, "output": "x"} for n in range(4)], "odd", where={"split": "1"})
    assert folder.rows("SELECT case_id FROM runs WHERE evaluation = 'odd' ORDER BY 1") == [("1",), ("3",)]


def test_a_recorded_score_votes_only_if_it_is_all_0_or_1(folder):
    sheet = folder.write("runs.csv", "output,ok,stars\na,TRUE,1\nb,false,4.5\nc,,0\n")
    card = folder.suite().open().import_runs("s", sheet, name="e", mapping={"score.ok": "ok", "score.stars": "stars"})
    assert (card.voters, card.verdict.passed, card.verdict.failed, card.verdict.undecided) == (["ok"], 1, 1, 1)
    assert (metric(card, "stars").count, metric(card, "stars").pass_rate) == (3, None)


@pytest.mark.parametrize(
    ("rows", "mapping", "told"),
    [
        ([{"reply": "a"}], {"output": "repyl"}, "line 1: there is no 'repyl'.*Did you mean 'reply'"),
        ([{"output": "a"}], {"score.x": "reward"}, "there is no 'reward'"),
        ([{"output": "a"}], {"outptu": "output"}, "no field 'outptu'.*Did you mean 'output'"),
        ([{"output": "a", "r": "0,5"}], {"score.r": "r"}, "line 1: the score 'r' must be a number"),
        ([{"id": 1, "trial": 0, "output": "a"}] * 2, {}, "line 2: the case '1' already has a trial 0"),
        ([{"messages": "hello"}], {}, "`messages` must be a JSON list"),
    ],
)
def test_a_bad_import_is_named(folder, rows, mapping, told):
    with pytest.raises(InputError, match=told):
        folder.suite().imported(rows, mapping=mapping)


def test_a_row_of_totals_is_not_a_run(folder):
    with pytest.raises(InputError, match="line 3: the row has no task and no output"):
        folder.suite().open().import_runs(
            "s", folder.write("r.csv", "id,task,output,score.x\na,t,,1\nTotal,,,1\n"), name="e"
        )


def test_an_import_can_be_repeated_but_its_name_not_reused(folder):
    folder.suite(MATCH)
    assert folder.imported([{"output": "a"}]) == folder.imported([{"output": "a"}])
    with pytest.raises(ConflictError, match="the imported content changed"):
        folder.imported([{"output": "b"}])
    assert folder.rows("SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM score_history)") == [(1, 1)]
