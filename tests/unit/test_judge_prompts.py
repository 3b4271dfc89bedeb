import pytest

from everdict_dagster.judges.prompt import Prompter
from everdict_dagster.judges.verdicts import read_verdict
from everdict_dagster.operations.evaluation.reuse import key_of
from everdict_dagster.records.base.templates import Template
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run

TOOL = [traces.tool_call("a", "look", {}), traces.tool_result("a", "x")]


def prompt(case, steps=(), template=None, **run):
    trace = [traces.message("user", "Q"), *steps, traces.message("assistant", "A")]
    return Prompter("Right?", [], template, ["trace"], [], 24000).prompt(
        Run(Case(id="c", task="Q", **case), trace, **run)
    )


@pytest.mark.parametrize(
    ("case", "steps", "template", "key"),
    [
        ({}, [], None, "0d26077551256feef1435c5e118aad2a"),
        (
            {"input": {"n": 1}, "expected": "4", "metadata": {"context": "c"}},
            [],
            None,
            "5ab8892b7754c270bf10e3cddc79b37d",
        ),
        (
            {"input": "more", "milestones": [{"id": "m", "description": "d"}]},
            TOOL,
            None,
            "7c24fff297f5ab33c34dea5f100223cc",
        ),
        (
            {"expected": "4"},
            TOOL,
            r"{task} {expected} {context} {trace} \boxed{x} {verdict_instruction}",
            "b0d30f25f908f04fb4631173f449f3e5",
        ),
    ],
)
def test_a_prompt_has_the_key_that_release_0_1_0_gave_it(case, steps, template, key):
    assert key_of(prompt(case, steps, template)) == key


def test_runs_that_differ_only_in_their_image_share_no_verdict():
    assert len({key_of(prompt({"images": urls})) for urls in ([], ["https://a/1.png"], ["https://a/2.png"])}) == 3


def test_retrieved_texts_are_shown():
    evidence = {"contexts": ["one", "two"]}
    assert "[1] one\n\n[2] two" in prompt({}, evidence=evidence).user
    assert prompt({}, template="{contexts}", evidence=evidence).user == "[1] one\n\n[2] two"


@pytest.mark.parametrize(
    "text", ['{"a": {"b": 1}}', r"\boxed{a}", r"\frac{a}{b}", "x^{a}", "${HOME}", "{{name}}", "{a, b}", "{}", "{so on}"]
)
def test_braces_that_are_plainly_text_stay_text(text):
    template = Template(text)
    assert (template.required, template.fill({}, {"a": "1", "b": "2"})) == ([], text)


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ('{"score": 1}', (1, True, None)),
        ('{"reason": "r", "score": "0.25", "pass": "false"}', (0.25, False, "r")),
        (
            r'{"reason": "\(\frac{1}{2}\)\n\"ok\" \\pi \underline", "score": 1}',
            (1, True, '\\(\\frac{1}{2}\\)\n"ok" \\pi \\underline'),
        ),
        ('{"score": 0}\nSo: {"reason": "r", "score": 0.0, "pass": false}', (0, False, "r")),
        ('<think>{"score": 1}</think>{"score": 0}', (0, False, None)),
        ('The form is {"reason": "<why>", "score": 1}.\n{"score": 0}', (0, False, None)),
    ],
)
def test_a_verdict_is_read_as_models_write_it(reply, read):
    [score] = read_verdict(reply, "m", [], None)
    assert (score.value, score.passed, score.detail) == read


@pytest.mark.parametrize("threshold", [None, 0.5])
@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ('{"reason": "a", "score": 0}\n{"reason": "b", "score": 1}', "conflict"),
        ('{"score": 0, "score": 1}', "conflict"),
        ('{"reason": "r", "score": 0, "pass": true}', "contradicts"),
        ('{"reason": "No. ", "score": 1, "pass": false}', "contradicts"),
        ('{\n  "reason": "<why>",\n  "score": 1,\n  "pass": true\n}', "repeats the form"),
        ('{"reason": "<why>", "score": <0 to 1>, "pass": <true or false>}', "malformed"),
        ('{"score": "8/10"}', "not a number"),
    ],
)
def test_a_reply_that_is_not_one_verdict_is_not_measured(reply, problem, threshold):
    with pytest.raises(ValueError, match=problem):
        read_verdict(reply, "m", [], threshold)
