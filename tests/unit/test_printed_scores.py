import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everdict_dagster.judges.printed import read_scores

VERDICT = {"graderId": "x", "metric": "judge", "value": 0.25, "pass": False, "detail": {"saw": [{"a": "}"}]}}
LOGS = ["[INFO] start", '{"metric": "judge", "value": 1}', "{'a': [1", "[", '{"open": "', "]}", "[1, 2]", "50% {"]


@given(st.lists(st.sampled_from(LOGS) | st.text()), st.sampled_from([None, 2]), st.booleans())
@pytest.mark.slow
def test_the_verdict_is_the_last_value_whatever_was_logged(logs, indent, as_list):
    printed = json.dumps([VERDICT] if as_list else VERDICT, indent=indent)
    [score] = read_scores("\n".join([*logs, printed, ""]), "judge:q")
    assert (score.metric, score.value, score.passed) == ("judge:q", 0.25, False)


def test_deep_nesting_is_not_read_again_from_each_of_its_levels():
    with pytest.raises(ValueError, match="too much broken JSON"):
        read_scores(('{"' + "a" * 100 + '":') * 1500, "judge:q")


def test_text_may_stand_on_either_side():
    assert read_scores(f"verdict: {json.dumps(VERDICT)}\n[INFO] done", "judge:q")[0].value == 0.25


@pytest.mark.parametrize(
    "stdout",
    [
        "",
        "all good",
        "[]",
        '{"value": 1}',
        '[{"metric": "judge", "value": 1}, {"metric": "judge:to',
        '[{"metric": "judge", "value": 1},',
        '{"metric": "judge", "value": 1}\n{"metric": "judge", "val',
        '{"a":' * 100_000,
    ],
    ids=range(8),
)
def test_output_without_a_whole_verdict_is_refused(stdout):
    with pytest.raises(ValueError, match=r"^(is|holds|ends) "):
        read_scores(stdout, "judge:q")


@pytest.mark.parametrize(
    ("row", "metric", "status"),
    [
        ({"metric": "judge:milestone:login", "value": 1, "pass": None}, "judge:q:milestone:login", "measured"),
        ({"metric": "judge:q", "value": 1}, "judge:q:q", "measured"),
        ({"metric": "accuracy", "value": 1}, "accuracy", "invalid"),
        ({"metric": "judgement", "value": 1}, "judgement", "invalid"),
        ({"metric": "judge", "value": True}, "judge:q", "invalid"),
        ({"metric": "judge", "value": float("nan"), "pass": True}, "judge:q", "invalid"),
        ({"metric": "judge", "value": 10**400}, "judge:q", "invalid"),
        ({"metric": "judge", "value": 1, "pass": "false"}, "judge:q", "invalid"),
        ({"metric": "judge", "value": 1, "status": "unmeasured", "reason": "odd"}, "judge:q", "unmeasured"),
        ({"metric": "judge", "value": 0, "detail": "[grader-error] boom"}, "judge:q", "unmeasured"),
    ],
)
def test_the_rewrite_and_the_reading_rules(row, metric, status):
    [score] = read_scores(json.dumps(row), "judge:q")
    assert (score.metric, score.status, score.value is None) == (metric, status, status != "measured")
    assert score.passed is None


def test_a_misspelt_verdict_is_not_read_as_none():
    [score] = read_scores('{"metric": "judge", "value": 1, "passed": false}', "judge:q")
    assert (score.value, score.detail) == (None, "The verdict's key is `pass`, not `passed`.")
