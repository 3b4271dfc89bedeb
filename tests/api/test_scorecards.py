import pytest

from everdict_dagster.records.base.errors import InputError
from tests.support.samples import MATCH, builtin, code_judge, metric

ROWS = [
    {"id": "both-pass", "output": "a", "expected": "a", "score.human": 1},
    {"id": "one-fails", "output": "a", "expected": "a", "score.human": 0},
    {"id": "one-unmeasured", "output": "a", "expected": "a", "score.human": None},
    {"id": "fails-and-unmeasured", "output": "a", "expected": "b", "score.human": None},
]


def test_any_fail_fails_and_otherwise_an_unmeasured_voter_leaves_it_undecided(folder):
    card = folder.suite(MATCH, builtin("cost")).imported(ROWS)
    assert card.voters == ["human", "judge:match"]
    assert dict(folder.rows("SELECT case_id, passed FROM verdicts")) == {
        "both-pass": True,
        "one-fails": False,
        "one-unmeasured": None,
        "fails-and-unmeasured": False,
    }
    assert (card.verdict.pass_rate, card.verdict.undecided) == (
        pytest.approx((1 + 1 / 2) / 4),
        1,
    )  # as likely as the two like it
    assert (metric(card, "human").count, metric(card, "human").unmeasured, metric(card, "human").mean) == (2, 2, 0.5)


def test_verdict_narrows_who_votes(folder):
    card = folder.suite(MATCH, verdict=["match"]).imported(ROWS)
    assert (card.voters, card.verdict.passed, card.verdict.failed) == (["judge:match"], 3, 1)
    with pytest.raises(InputError, match="names 'humn'.*Did you mean 'human'"):
        folder.suite(MATCH, verdict=["humn"]).imported(ROWS, "other")


def test_a_score_without_a_pass_and_a_failed_milestone_do_not_vote(folder):
    printed = '[{"metric": "judge", "value": 0.1, "label": "low", "weight": 2},'
    printed += '{"metric": "judge:milestone:a", "value": 0, "pass": false}]'
    card = (
        folder.configure(runtime="local")
        .suite(MATCH, code_judge(f"print({printed!r})"))
        .imported([{"output": "a", "expected": "a"}])
    )
    assert (card.voters, card.verdict.passed) == (["judge:match"], 1)
    assert (metric(card, "judge:q").mean, metric(card, "judge:q").distribution) == (0.1, {"low": 1})


def test_a_judge_that_never_answers_does_not_let_runs_pass(folder):
    card = (
        folder.configure(runtime="local").suite(MATCH, code_judge("1 / 0")).imported([{"output": "a", "expected": "a"}])
    )
    assert (card.verdict.undecided, card.verdict.pass_rate, metric(card, "judge:q").mean) == (1, None, None)
