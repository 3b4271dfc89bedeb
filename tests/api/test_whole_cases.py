"""All that a row holds reaches the agent and the judge, or is refused by name."""

import base64
import datetime
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everdict_dagster.importers.datasets import read_cases
from everdict_dagster.importers.sheets import read_judgments
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.specs.datasets import DatasetSpec
from everdict_dagster.records.specs.label_form import LabelForm
from tests.support.samples import model_judge

PNG = b"\x89PNG\r\n\x1a\n"
ENCODED = base64.b64encode(PNG).decode()
URI = f"data:image/png;base64,{ENCODED}"
FRUIT = ["leek", "pear", "kale"]
ROWS = [
    {
        "input": [
            {
                "role": "user",
                "content": [{"type": "text", "text": "Hue?"}, {"type": "image_url", "image_url": {"url": URI}}],
            }
        ]
    },
    {"question": "Fruit?", "choices": FRUIT, "answer": "B"},
    {"instruction": "Translate.", "input": "Good morning"},
]


def read(folder, content=None, name="d.jsonl", **spec):
    if content is not None:
        folder.write(name, content)
    return list(read_cases(DatasetSpec(id="d", path=name, **spec), folder.path))


def with_model(folder, provider, rows, *judges, protocol="openai", **harness):
    folder.write("d.jsonl", rows)
    return folder.configure(
        models=[provider.binding(protocol)],
        datasets=[{"id": "d", "path": "d.jsonl"}],
        harnesses=[{"id": "agent", "kind": "model", "model": {"ref": "m"}, **harness}],
    ).suite(*judges)


@pytest.mark.parametrize(("protocol", "image"), [("openai", f"'url': '{URI}'"), ("anthropic", f"'data': '{ENCODED}'")])
def test_a_model_and_its_judge_get_the_whole_case(folder, provider, protocol, image):
    with_model(folder, provider, ROWS, model_judge(), protocol=protocol).cli("eval", "s")
    sent = [str(call.body["messages"]) for call in provider.calls]
    for part in (image, r"A. leek\nB. pear\nC. kale", "Good morning"):
        assert sorted("</evidence" in text for text in sent if part in text) == [False, True]


@pytest.mark.slow
def test_a_python_agent_gets_the_whole_case_and_may_return_it(folder):
    source = "def answer(case): return [*case.conversation, {'role': 'assistant', 'content': str(case.conversation)}]"
    folder.agent(source, ROWS).suite().cli("eval", "s")
    said = str(folder.rows("SELECT output FROM runs"))
    assert all(part in said for part in (URI, "B. pear", "Good morning"))
    assert folder.rows("SELECT count(*) FROM events") == [(6,)]


def test_a_command_gets_the_whole_case(folder):
    folder.write("d.jsonl", ROWS)
    harness = {"id": "agent", "kind": "command", "command": 'echo {{task}}; cat "$EVERDICT_CASE_FILE"'}
    folder.configure(datasets=[{"id": "d", "path": "d.jsonl"}], harnesses=[harness]).suite()
    folder.cli("eval", "s", env={"EVERDICT_RUNTIME": "local"})
    said = str(folder.rows("SELECT output FROM runs"))
    assert all(part in said for part in (URI, "B. pear", "Good morning"))


def test_any_column_fills_a_slot(folder, provider):
    rows = [{"question": "Q", "Tone Of Voice": "dry {task}", "context": "C", "reference": "R"}]
    judge = model_judge(promptTemplate="{context}|{tone_of_voice}|{reference}|{final_answer}|{verdict_instruction}")
    with_model(folder, provider, rows, judge, prompt=r"{question}|{context}|{Tone Of Voice}|\boxed{answer}").cli(
        "eval", "s"
    )
    asked, judged = (call.body["messages"][-1]["content"] for call in provider.calls)
    assert asked == r"Q|C|dry {task}|\boxed{answer}"
    assert judged.startswith("C|dry {task}|R|")


@pytest.mark.parametrize("slot", ["{output}", "{{output}}", "{answer}", "{final_answer} {tonee}"])
def test_a_judges_slot_that_nothing_fills_is_refused_before_any_call(folder, provider, slot):
    rows = [{"task": "Q", "tone": "dry", "output": "A"}]
    with_model(folder, provider, [{"task": "Q", "tone": "dry", "answer": "A"}]).imported(rows)
    folder.suite(model_judge(promptTemplate=slot + " {verdict_instruction}"))
    for command in (["eval", "s"], ["import", "s", "e.jsonl", "--name", "f"], ["rejudge", "s"]):
        assert ("'tone'" if "tonee" in slot else "{final_answer}") in folder.cli(*command, status=2).err
    assert (provider.calls, folder.rows("SELECT count(*) FROM runs")) == ([], [(1,)])


@pytest.mark.parametrize("slot", ["{tonee}", "{expected}"])
def test_a_harnesss_slot_that_nothing_fills_is_refused_before_any_call(folder, provider, slot):
    with_model(folder, provider, [{"task": "Q", "expected": "A"}], prompt="{task} " + slot)
    assert slot in folder.cli("eval", "s", status=2).err
    assert not provider.calls


def test_a_graders_slot_that_nothing_fills_is_refused_before_any_call(folder, provider):
    grader = {"id": "judge", "config": {"promptTemplate": "{output} {verdict_instruction}"}}
    with_model(folder, provider, [{"task": "Q", "graders": [grader]}])
    assert "{output}" in folder.cli("eval", "s", status=2).err
    assert not provider.calls


def test_a_run_that_lacks_a_column_is_unmeasured(folder, provider):
    judge = model_judge(promptTemplate="{tone} {final_answer} {verdict_instruction}")
    folder.configure(models=[provider.binding()]).suite(judge)
    card = folder.imported([{"task": "a", "output": "A"}, {"task": "b", "output": "B", "tone": "dry"}])
    assert (card.verdict.passed, card.verdict.failed, len(provider.calls)) == (1, 0, 1)


def test_a_table_with_no_task_is_reported(folder):
    with pytest.warns(EverdictWarning, match="no task"):
        folder.suite().imported([{"asked": "Q", "output": "A"}])
    with pytest.raises(InputError, match="no column for `task`"):
        read(folder, [{"asked": "Q", "answer": "A"}])


ASKED = "Q\n\nA. leek\nB. pear\nC. kale"
LABELLED = [{"label": str(n), "text": text} for n, text in enumerate(FRUIT, 1)]


@pytest.mark.parametrize(
    ("content", "asked", "expected"),
    [
        ([{"inputs": {"question": "Q"}, "outputs": {"answer": "Nine"}}], "Q", "Nine"),
        ([{"inputs": {"query": "Q", "n": 1}, "outputs": {"a": 1, "b": 2}}], 'Q\n\n{"n":1}', '{"a":1,"b":2}'),
        (
            [
                {
                    "inputs": {"messages": [{"type": "human", "data": {"content": "Q"}}]},
                    "outputs": {"output": {"type": "ai", "data": {"content": "A"}}},
                }
            ],
            "Q",
            "A",
        ),
        ("example_id,Input_Text,OUTPUT_LABEL\ne1,Q,A\n", "Q", "A"),
        ([{"input": {"n": 1}}], '{"n":1}', None),
        ([{"instruction": "Q", "input": "I", "output": "A"}], "Q\n\nI", "A"),
        ([{"question": "Q", "context": "C", "answers": {"text": ["x", "y", "x"]}}], "Q\n\nC", '["x","y"]'),
        ([{"paragraphs": [{"context": "C", "qas": [{"question": "Q", "answers": [{"text": "x"}]}]}]}], "Q\n\nC", "x"),
        ([{"question": {"stem": "Q", "choices": LABELLED}, "answerKey": "2"}], ASKED, "B"),
        ([{"question": "Q", "choices": {"text": FRUIT, "label": list("ABC")}, "answerKey": "B"}], ASKED, "B"),
        ([{"question": "Q", "options": ["(A)leek", "(B)pear", "(C)kale"], "answer": None, "label": "B"}], ASKED, "B"),
        ([{"question": "Q", "options": "A) leek B) pear C) kale", "answer": "A C"}], ASKED, '["A","C"]'),
        ([{"ctx": "Q", "endings": FRUIT, "label": "0"}], ASKED, "A"),
        ([{"question": "Q", "mc1_targets": {"leek": 0, "pear": 1, "kale": 0}}], ASKED, "B"),
        ([{"question": "Q", "mc1_targets": {"choices": FRUIT, "labels": [0, 1, 0]}}], ASKED, "B"),
        ("question,A,B,C,D,answer\nQ,leek,pear,kale,,b\n", ASKED, "B"),
        ("question,choices,answer\nQ,['leek' 'pear' 'kale'],pear\n", ASKED, "pear"),
        ([{"task": "Q", "a": 1, "b": 2, "options": {"fast": True}, "answer": 3}], "Q", "3"),
    ],
)
def test_the_layouts_that_people_have(folder, content, asked, expected):
    [case] = read(folder, content, "d.csv" if isinstance(content, str) else "d.jsonl")
    assert (case.request, case.expected) == (asked, expected)


def test_truthful_qa_does_not_always_have_its_answer_first(folder):
    rows = [{"question": "Q", "mc1_targets": {f"right {n}": 1, "wrong": 0, "worse": 0}} for n in range(30)]
    cases = read(folder, rows, "d.jsonl")
    assert {case.expected for case in cases} == set("ABC")
    assert [case.choices["ABC".index(case.expected)] for case in cases] == [f"right {n}" for n in range(30)]


def quiz(*answers, choices=FRUIT):
    return [{"task": "Q", "choices": choices, "answer": answer} for answer in answers]


@pytest.mark.parametrize(
    ("rows", "spec", "letters"),
    [
        (quiz(1, 0), {}, "BA"),
        (quiz(1, 3), {}, "AC"),
        (quiz(1), {"choices_by": 1}, "A"),
        (quiz(1, choices=["2", "1"]) + quiz(0), {}, "BA"),
        (quiz(1, choices=["2", "3", "1"]) + quiz("pear"), {}, "Cpear"),
    ],
)
def test_the_whole_file_says_what_a_number_means(folder, rows, spec, letters):
    assert "".join(case.expected for case in read(folder, rows, **spec)) == letters


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (quiz(1, 2), "count from 0 or from 1.*`choicesBy: 0` if it is 'pear'"),
        (quiz(0, 3), "line 2.*another way"),
        ([{"inputs": {"question": ""}, "outputs": {"answer": "A"}}], "the task is empty"),
        (quiz("E"), "not the letter"),
        (quiz("A", choices=["B", "A"]), "choicesBy: letter"),
        (quiz("a", choices="a|b"), "must be a list"),
        ([{"task": "Q", "image": "gone.png"}], "cannot read the image"),
        ([{"messages": [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]}], "input_audio"),
    ],
)
def test_what_is_unclear_is_refused(folder, rows, problem):
    with pytest.raises(InputError, match=problem):
        read(folder, rows)


def test_images_in_files_and_in_parquet(folder):
    folder.write("data/a.png", PNG)
    assert read(folder, [{"task": "Q", "image": "a.png"}], "data/d.jsonl")[0].images == [URI]
    pq.write_table(pa.table({"task": ["Q"], "scan": [{"bytes": PNG, "path": "a"}]}), folder.path / "d.parquet")
    [case] = read(folder, name="d.parquet")
    assert (case.images, case.metadata) == ([URI], {})


def workbook(folder, code="General", **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["B2"].number_format = code
    book.save(folder.path / "b.xlsx")


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.25, "0%", "25%"),
        (1200.5, '"$"#,##0.00', "$1,200.50"),
        (-4, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$(4.00)"),
        (-2.675, "0.00", "-2.68"),
        (3, "#,##0.00\\ [$€-407]", "3.00 €"),
        (501, "00000", "00501"),
        (5551234, "000\\-0000", "555-1234"),
        (2500000, '0.0,,"M"', "2.5M"),
        (99999, "0.00E+00", "1.00E+05"),
        (1.5, "# ?/?", "1 1/2"),
        (datetime.date(2024, 3, 5), "d mmm yyyy", "5 Mar 2024"),
        (datetime.date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (datetime.time(14, 5), "h:mm AM/PM", "2:05 PM"),
    ],
)
def test_a_cell_reads_as_it_shows(folder, value, code, shown):
    workbook(folder, code, A=[["task", "answer"], ["Q", value]])
    assert read(folder, name="b.xlsx")[0].expected == shown


@pytest.mark.parametrize(
    ("value", "code", "problem"),
    [("=1+1", "0", "no saved value"), ("#DIV/0!", "0", "#DIV/0!"), (1, "[>5]0;0.0", "format")],
)
def test_a_cell_that_cannot_be_read_is_named(folder, value, code, problem):
    workbook(folder, code, A=[["task", "answer"], ["Q", value]])
    with pytest.raises(InputError, match=f"cell B2.*{problem}"):
        read(folder, name="b.xlsx")


@pytest.mark.parametrize(("saved", "shown"), [("><f>1/4</f><v>0.25</v>", "25%"), (' t="str"><f>T(1)</f><v></v>', None)])
def test_a_formula_reads_as_its_saved_value_even_if_that_is_empty(folder, saved, shown):
    workbook(folder, "0%", A=[["task", "answer"], ["Q", 777]])
    with zipfile.ZipFile(folder.path / "b.xlsx") as source, zipfile.ZipFile(folder.path / "c.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b' t="n"><v>777</v>', saved.encode()))
    assert read(folder, name="c.xlsx")[0].expected == shown


def test_a_sheet_is_chosen_alike_for_datasets_imports_and_judgments(folder):
    header = ["task", "score.human", "output", "evaluation", "case_id", "verdict"]
    workbook(folder, "0%", A=[header, ["a", 1, "x", "e", "c1", "yes"]], B=[header, ["b", 0.456, "y", "e", "c2", "no"]])
    with pytest.raises(InputError, match=r"b\.xlsx#A"):
        read(folder, name="b.xlsx")
    with pytest.raises(InputError, match="no sheet 'C'"):
        read(folder, name="b.xlsx", sheet="C")
    assert read(folder, name="b.xlsx", sheet="B")[0].task == "b"
    folder.suite().cli("import", "s", "b.xlsx#B", "--name", "e")
    assert folder.rows("SELECT case_id, value FROM scores") == [("c2", 0.456)]
    assert [new.label for _, new in read_judgments(folder.path / "b.xlsx#B", "s", LabelForm())] == ["no"]


@pytest.mark.parametrize(
    "earlier",
    [
        [
            {"role": "user", "parts": [{"text": "Hue?"}, {"inlineData": {"mimeType": "image/png", "data": ENCODED}}]},
            {"role": "model", "parts": [{"functionCall": {"id": "1", "name": "look", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": {"id": "1", "name": "look", "response": "red"}}]},
        ],
        [
            {"type": "human", "content": ["Hue?", {"type": "image_url", "image_url": {"url": URI}}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "look", "input": {}}}]},
            {"type": "tool", "tool_call_id": "1", "content": "red"},
        ],
    ],
)
def test_earlier_turns_of_any_form_reach_a_model_in_its_own(folder, provider, earlier):
    with_model(folder, provider, [{"task": "Sure?", "messages": earlier}]).cli("eval", "s")
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    assert provider.calls[0].body["messages"] == [
        ROWS[0]["input"][0],
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "red"},
        {"role": "user", "content": "Sure?"},
    ]


def test_media_in_an_earlier_turn_that_cannot_be_sent_is_refused(folder):
    with pytest.raises(InputError, match="line 1: Message 0 has media"):
        read(folder, [{"task": "t", "messages": [{"role": "user", "parts": [{"fileData": {"fileUri": "a.pdf"}}]}]}])


def test_an_imported_rows_choices_and_image_reach_the_judges(folder, provider):
    folder.configure(models=[provider.binding("openai")]).suite(model_judge())
    with pytest.warns(EverdictWarning, match="Images named as files"):
        folder.imported([{"question": "Fruit?", "choices": FRUIT, "image": [URI, "a.png"], "output": "B"}])
    assert all(part in str(provider.calls[0].body["messages"]) for part in ("B. pear", URI))


def test_an_imported_choice_is_matched_by_letter_or_text_and_never_by_a_guessed_number(folder):
    pairs = [("pear", "B"), ("B", "pear"), ("A", "pear"), (1, "1")]
    rows = [{"question": "Fruit?", "options": str(FRUIT), "expected": key, "output": said} for key, said in pairs]
    folder.suite({"id": "match", "kind": "builtin", "grader": "answer-match"}).imported(rows)
    assert folder.rows("SELECT passed FROM scores ORDER BY case_id") == [(True,), (True,), (False,), (None,)]


def test_lines_of_json_in_a_json_file_are_refused_with_the_remedy(folder):
    with pytest.raises(InputError, match=r"name the file \.jsonl"):
        read(folder, [{"task": "a"}, {"task": "b"}], name="d.json")
