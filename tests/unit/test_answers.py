import asyncio

import pytest

from everdict_dagster.judges import patterns
from everdict_dagster.judges.answers import algebra
from everdict_dagster.judges.answers.match import match
from everdict_dagster.judges.answers.structures import json_in
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.builtins import AnswerMatch
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.judge_context import judge_context
from everdict_dagster.records.data.reasoning import as_judged, without_reasoning
from everdict_dagster.records.data.runs import Run


def passes(expected, answer, task="t", choices=(), **config):
    """None if it is unmeasured."""
    try:
        return match(expected, answer, Case(id="c", task=task, choices=list(choices)), AnswerMatch(**config)).passed
    except CannotJudgeError:
        return None


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("able", "We are able.", "We are unable."),
        ("shipped", "It has **shipped**.", "It has not shipped."),
        ("Zoë's", "It is ZOE\u0308\u2019S", "It is Zoe's"),
        ("北京", "首都是北京。", "首都是南京。"),
        ("Rome", "Not Milan. The answer is Rome.", "The answer is Milan. Rome is larger."),
        ("St. Louis", "Answer: St. Louis", "Answer: St. Paul"),
        ("Rome", '{"why": "Milan is not", "answer": "Rome"}', '{"why": "Rome is not", "answer": "Milan"}'),
        ("Rome", "Milan? <answer>Rome</answer>", "Rome? <answer>Milan</answer>"),
        ("7", "It takes 7 days, with 2 stops.", "It takes 17, 7.5 or -7 days."),
        ("7", "There are seven.", "There are twenty-seven."),
        ("7", "3 + 4 = 7. So she has 7 left.", "3 + 4 = 7. So she has 14 left."),
        ("7", "The answer is 7 cats in 2 rooms.", "The answer is 7 or 8."),
        ("7", "\\boxed{x = 7}", "\\boxed{7} is wrong.\nFinal answer: 8"),
        ("Add 3 and 4.\n#### 7", "7", "3"),
        ("30", "It costs 30, not 40.", "It is not 30. Come at 10:30."),
        ("1000", "1\u202f000", "21\u202f000"),
        ("+1 555 123", "Call +1 555 123.", "Call +1 556 122."),
        ("Rome", "Here is my answer:\nItaly is old. Rome leads it.", "Ask get_rome."),
        ("8", "Try 5.\n# Answer\n\n8", "Try 8.\n# Answer\n\n5"),
        ("12500", "It costs 12 500 euros.", "It costs 112 500 euros."),
        ("500", "Of 1 500 we sold 500.", "It costs 12 500 euros."),
        ("100000", "1,00,000", "1'100'000"),
        ("3", "3, 5 days ago", "It is 3,5 kg"),
        ("Rome", "Answer: Sure! It is Rome.", "Rome? Answer: Sure! It is Milan."),
        ("42", "Answer: Let's think step by step. 6*7 = 42.", "Answer: Let's add. 6*7 = 42. So it is 43."),
        ("1", "Answer:\n1. Subtract.\n2. We get 1.", "Answer:\n1. Add.\n2. We get 7."),
        ("1", "Answer: Step 1: halve.\nWe get 1.", "Answer: Step 1: add.\nWe get 3."),
        ("no", "No, though some say yes.", "Yes, there is no doubt."),
        ("Nine", "9", "19"),
        ("5 km", "5", "5 miles"),
        ("0.25", "25%", "25"),
        ("1200.5", "$1,200.50", "$1,200.55"),
        ("$30", "30.00", "€30"),
        ("2500000", "2.5 million", "2.5 billion"),
        ("3.5", "3½", "3¼"),
        ("2024-05-01", "It is due on 2024-05-01.", "It is due on 2024-04-02."),
        ("C", "A close look gives (C).", "A close look gives (B)."),
        ("C", "(A) is wrong, and (C) is correct.", "The answer is C or D."),
        ("B", "b", "I choose (A), not (B)."),
        ("A", "The answer is A because it floats.", "A whale is no fish."),
        ('["UK", "Britain"]', "In Britain.", "In Ukraine."),
        ("['UK' 'Britain']", "In Britain.", "In Ukraine."),
        ('["a b", "c d"]', '["a b","c d"]', '["a b"]'),
        ("[1, 2]", "Sorted: [1,2]", "[2, 1]"),
        ('{"n": 1}', 'Here: {"n":1.0}', '{"n": 11}'),
    ],
)
def test_the_default_tells_right_from_wrong(expected, right, wrong):
    assert (passes(expected, right), passes(expected, wrong)) == (True, False)


@pytest.mark.parametrize("expected", ["B", "pear"])
@pytest.mark.parametrize(
    "case", [{"choices": ["fig", "pear", "pear tart"]}, {"task": "Which?\nA. fig\nB. pear\nC. pear tart"}]
)
def test_a_choice_is_its_letter_or_its_text(expected, case):
    assert all(passes(expected, answer, **case) for answer in ("B", "(b)", "Pear.", "It is the pear", "B) pear"))
    assert {passes(expected, answer, **case) for answer in ("C", "A pear tart", "(A), not a pear", "No idea")} == {
        False
    }


@pytest.mark.slow
def test_what_cannot_be_told_is_unmeasured():
    assert passes("A", "Both (A) and (B) have merit.") is None
    assert passes("A", "A", choices=["O", "A"]) is None
    assert [passes("[1, 2]", "2", lists=lists) for lists in (None, "any", "whole")] == [None, True, False]
    assert passes('["red", "blue"]', "red", task="List the flag's colours.") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("\\frac{\\sqrt{2}}{2}", "So it is $\\frac{1}{\\sqrt2}$.", "So it is $\\sqrt{2}$."),
        ("x^2+2x+1", "\\boxed{(x+1)^2}", "x^2+2x+1 + y"),
        ("2", "\\boxed{\\sqrt{4}}", "The answer is $2\\sqrt{3}$."),
        ("100", "10²", "10³"),
        ("(1, 2]", "\\boxed{\\left(1,2\\right]}", "\\boxed{[1,2]}"),
        ("10^{-8}", "\\boxed{0.00000001}", "\\boxed{10^{-9}}"),
    ],
)
def test_formulas(expected, right, wrong):
    assert (passes(expected, right), passes(expected, wrong)) == (True, False)


@pytest.mark.slow
def test_a_formula_picks_the_equal_option_and_not_its_digits():
    options = ["$2 \\sqrt{2}$", "8", "none"]
    assert [passes(letter, "\\boxed{\\sqrt{8}}", choices=options) for letter in "AB"] == [True, False]
    assert passes("C", "The final result is 8, which is no option. #### C", choices=options)


@pytest.mark.slow
def test_endless_algebra_is_unmeasured_and_never_on_the_event_loop(monkeypatch):

    with pytest.raises(patterns.TakesLongerError):
        patterns.at_a_glance(passes, "\\sqrt{2}", "\\boxed{(x+1)^{900}}")
    with monkeypatch.context() as patch:
        patch.setattr(algebra, "SECONDS", 0.001)
        with pytest.raises(CannotJudgeError) as raised:
            algebra.equivalent("\\sqrt{2}", "(x+1)^{900}", 0)
    assert raised.value.reason == "grader_timeout"
    assert asyncio.run(asyncio.to_thread(passes, "\\sqrt{8}", "\\boxed{2\\sqrt2}"))


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>no</think>\nyes", "yes"),
        ("no\n</think>\nyes", "yes"),
        ("<think>no, and cut off", ""),
        ("yes <thinking>no</thinking>and yes", "yes and yes"),
        ("[THINK]no[/THINK]yes", "yes"),
        ("<|channel|>analysis<|message|>no<|end|><|start|>assistant<|channel|>final<|message|>yes", "yes"),
        *((same, same) for same in (" plain\n", "Use `<think>`.", "the </think> tag", '{"a": "b</think>"}')),
    ],
)
def test_reasoning_is_no_answer(text, answer):
    assert without_reasoning(text) == answer


def test_a_judge_sees_no_reasoning_and_the_run_keeps_it():
    said = "<think>secret</think>yes"
    run = Run(Case(id="c", task="t"), [traces.message("assistant", said)], said, snapshot={"output": said})
    assert "secret" not in str(judge_context(judged := as_judged(run)))
    assert (run.answer, run.output, judged.answer) == (said, said, "yes")
    assert as_judged(judged) is judged


@pytest.mark.parametrize(
    "text", ['Sure: {"n": 1}', 'Like {"n": 0}:\n```json\n{"n": 1}\n```\nDone.', 'In [2]: {"n": 1}, see [1].']
)
def test_json_is_found_after_prose(text):
    assert json_in(text) == {"n": 1}


@pytest.mark.parametrize("text", ['Sure: {"all": [{"n": 1}, ', '{"n": 1} or rather {"n": ', "none"])
def test_a_piece_of_broken_json_is_not_the_answer(text):
    with pytest.raises(ValueError, match="line 1"):
        json_in(text)
