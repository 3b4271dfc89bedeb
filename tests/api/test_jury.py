import json
from collections import Counter

import pytest

from everdict_dagster.records.base.errors import InputError, SetupError
from tests.support.provider import PASS, Status

FAIL = json.dumps({"reason": "poor", "score": 0.1, "pass": False})
JURY = {"id": "j", "kind": "jury", "rubric": "Is it good?"}
THREE = JURY | {"models": [{"ref": name} for name in "xyz"]}


def bind(folder, provider, **last):
    first = [provider.binding(id=name, model=name) for name in "xy"]
    return folder.configure(models=[*first, provider.binding(id="z", model="z", **last)])


def rows(*answers):
    return [{"id": answer, "task": "t", "output": answer} for answer in answers]


def asked(provider):
    return Counter(call.body["model"] for call in provider.calls)


@pytest.mark.slow
def test_a_majority_decides_and_nobody_unheard_tips_it(folder, provider):
    replies = {
        "agreed": (PASS, PASS, FAIL),
        "split": (PASS, FAIL, FAIL),
        "spared": ("Hm.", PASS, PASS),
        "open": (PASS, "Hm.", FAIL),
    }

    def reply(call):
        [votes] = [votes for answer, votes in replies.items() if f"\n{answer}\n" in call.text]
        return votes["xyz".index(call.body["model"])]

    provider.reply = reply
    bind(folder, provider).suite(THREE)
    card = folder.imported(rows(*replies))
    scores = folder.rows("SELECT case_id, passed, value, detail FROM scores WHERE metric = 'judge:j' ORDER BY 1")
    assert [score[:3] for score in scores] == [
        ("agreed", True, 1),
        ("open", None, None),
        ("spared", True, 1),
        ("split", False, 0.4),
    ]
    assert scores[3][3] == "Of 3 members: 1 pass, 2 fail.\nx: pass (1). fine\ny: fail (0.1). poor\nz: fail (0.1). poor"
    assert folder.rows("SELECT case_id, value FROM scores WHERE metric = 'judge:j:disagreement' AND value > 0") == [
        ("split", 1 / 3)
    ]
    assert asked(provider) == {"x": 4, "y": 5, "z": 3}
    assert (card.usage.judges.calls, card.usage.judges.usd) == (12, 0.024)
    folder.imported(rows(*replies), "again")
    assert len(provider.calls) == 12


@pytest.mark.slow
def test_a_refused_member_is_reported_and_alone_asked_again(folder, provider):
    provider.reply = lambda call: {"x": PASS, "y": FAIL, "z": Status(401)}[call.body["model"]]
    bind(folder, provider).suite(THREE)
    with pytest.raises(SetupError, match="z answered 401"):
        folder.imported(rows("one"))
    provider.reply, provider.calls = PASS, []
    assert folder.imported(rows("one")).verdict.passed == 1
    assert asked(provider) == {"z": 1}


@pytest.mark.slow
def test_samples_are_separate_draws_and_more_of_them_reuse_the_first(folder, provider):
    folder.suite(JURY | {"model": {"ref": "m"}, "samples": 3}).imported(rows("one"))
    assert len(provider.calls) == 2
    folder.suite(JURY | {"version": "2.0.0", "models": [{"ref": "m"}], "samples": 5}).imported(rows("one"), "more")
    assert len(provider.calls) == 3


def test_what_is_wrong_with_any_member_costs_nothing(folder, provider):
    with pytest.raises(InputError, match="price of z is unknown"):
        bind(folder, provider, price=None).suite(THREE, budget={"usd": 1}).imported(rows("one"))
    with pytest.raises(InputError, match="temperature: 0"):
        bind(folder, provider, params={"temperature": 0}).suite(THREE | {"samples": 3}).imported(rows("one"))
    card = bind(folder, provider, apiKeySecret="NO_SUCH_KEY").suite(THREE).imported(rows("one"))
    assert [problem.reason for problem in card.problems] == ["missing_secret"]
    assert not provider.calls


@pytest.mark.slow
def test_a_scale_with_no_pass_mark_takes_every_member(folder, provider):
    provider.reply = lambda call: json.dumps({"reason": "so", "score": {"x": 2, "y": 3, "z": 7}[call.body["model"]]})
    bind(folder, provider).suite(THREE | {"scale": [1, 10]}).imported(rows("one"))
    assert folder.rows("SELECT value, passed FROM scores ORDER BY metric") == [(4, None), (2, None)]


@pytest.mark.parametrize(("votes", "passed"), [((0, 1, 1), True), ((1, 0, 0), False), ((0, 1, None), None)])
def test_more_are_asked_while_a_criterion_is_unsettled(folder, provider, votes, passed):
    def reply(call):
        vote = votes["xyz".index(call.body["model"])]
        cites = {"reason": "r", "score": vote, "pass": bool(vote)}
        return "Hm." if vote is None else json.dumps(json.loads(PASS) | {"criteria": {"cites": cites}})

    provider.reply = reply
    bind(folder, provider).suite(THREE | {"criteria": [{"id": "cites", "description": "Cites"}]})
    assert folder.imported(rows("a")).verdict.passed == 1
    assert folder.rows("SELECT passed FROM scores WHERE metric = 'judge:j:cites'") == [(passed,)]
    assert (asked(provider)["x"], asked(provider)["y"]) == (1, 1)


def test_a_dry_run_prices_only_the_members_whose_replies_are_lacking(folder, provider):
    bind(folder, provider).suite(THREE).imported(rows("agreed"))
    assert asked(provider) == {"x": 1, "y": 1}

    def estimate(version, **changes):
        [work] = folder.suite(THREE | {"version": version, **changes}).open().rejudge("s", dry_run=True).judges
        return work.calls, work.estimated_usd

    assert estimate("2.0.0", passThreshold=0.9) == (0, 0)
    whole = estimate("3.0.0", rubric="Is it fine?")[1]
    assert estimate("4.0.0", samples=2) == (1, pytest.approx(whole * 4 / 3))
