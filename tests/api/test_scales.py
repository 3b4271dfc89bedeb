import json

import pytest

from everdict_dagster.records.base.errors import InputError
from tests.support.samples import metric, model_judge, outputs

SCORES = "SELECT value, passed, label FROM scores ORDER BY case_id, metric"


def judged(folder, provider, replies, rows=None, **spec):
    provider.reply = lambda call: json.dumps(next(one for n, one in enumerate(replies) if f"answer {n}" in call.text))
    folder.configure(models=[provider.binding()]).suite(model_judge(**spec))
    return folder.imported(rows or outputs(len(replies)))


def test_a_score_stays_on_its_scale(folder, provider):
    replies = [{"reason": "r", "score": score, "pass": True} for score in (7, 6, 11, 0.5)]
    card = judged(folder, provider, replies, scale=[1, 10], passThreshold=7)
    assert folder.rows(SCORES) == [(7, True, None), (6, False, None), (None, None, None), (None, None, None)]
    assert metric(card, "judge:q").mean == 6.5
    assert '"score": <1 to 10>}' in provider.calls[0].text
    assert provider.calls[0].body["response_format"]["json_schema"]["schema"]["required"] == ["reason", "score"]


@pytest.mark.parametrize(("spec", "passed"), [({}, None), ({"passThreshold": 2, "direction": "lower_is_better"}, True)])
def test_a_scale_votes_only_with_a_threshold_and_in_its_direction(folder, provider, spec, passed):
    card = judged(folder, provider, [{"score": 1}], scale=[1, 5], **spec)
    assert (folder.rows(SCORES), card.judges[0].gives_verdict) == ([(1, passed, None)], bool(passed))


def test_the_bottom_of_a_scale_is_no_proportion(folder, provider):
    assert metric(judged(folder, provider, [{"score": 1}] * 2, scale=[1, 5]), "judge:q").ci[0] == 1


def test_a_choice_is_stored_as_the_label_and_other_values_cost_nothing(folder, provider):
    replies = [{"reason": "r", "choice": choice} for choice in ("Good", "bad")]
    judged(folder, provider, [*replies, {"choice": "so-so"}], choices={"good": 1, "bad": 0})
    assert folder.rows(SCORES) == [(1, True, "good"), (0, False, "bad"), (None, None, None)]
    provider.calls.clear()
    card = folder.suite(model_judge(version="2", choices={"good": 5, "bad": 1})).imported(outputs(2), "again")
    assert (metric(card, "judge:q").mean, provider.calls) == (3, [])


def test_criteria_are_on_the_scale_and_milestones_are_not(folder, provider):
    criteria = [{"id": "a", "description": "A", "weight": 3}, {"id": "b", "description": "B"}]
    reply = {"criteria": {"a": {"score": 5}, "b": {"score": 1}, "milestone:m": {"score": 0, "pass": False}}}
    rows = [outputs(1)[0] | {"milestones": [{"id": "m", "description": "M"}]}]
    spec = {"criteria": criteria, "promptTemplate": "{final_answer} {verdict_instruction}"}
    judged(folder, provider, [reply], rows, scale=[1, 5], passThreshold=4, **spec)
    assert folder.rows(SCORES) == [(4, True, None), (5, None, None), (1, None, None), (0, False, None)]


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"direction": "lower_is_better", "passThreshold": 0.2}, "passes when high"),
        ({"scale": [1, 10], "passThreshold": 0.7}, "must be from 1 to 10"),
        ({"passThreshold": 7}, "give the judge a `scale`"),
        ({"scale": [5, 1]}, "lowest, highest"),
        ({"scale": [1, 5], "choices": {"a": 1, "b": 0}}, "not both"),
        ({"choices": {"a": 1, "A": 0}}, "given 2 times"),
        ({"scale": [1, 5], "criteria": [{"id": "a", "description": "A", "passThreshold": 1}]}, "criteria cannot"),
    ],
)
def test_mistakes_are_refused_before_any_call(folder, provider, spec, problem):
    with pytest.raises(InputError, match=problem):
        judged(folder, provider, [{}], **spec)
    assert not provider.calls
