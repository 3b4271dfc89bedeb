import json
import random
import re

import pytest

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import InputError, SetupError, StoppedError
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats.preference import outcome_of, ruling, summarize
from tests.support.dagster_runs import materialize
from tests.support.provider import Status

PREFER = {"id": "prefer", "version": "1.0.0", "kind": "pairwise", "model": {"ref": "m"}, "rubric": "Which helps more?"}
GATE = {"preference": {"judge": "prefer"}}


def shown(call, name):
    return re.search(rf'<evidence name="{name}" id="(\w+)">\n(.*?)\n</evidence id="\1">', call.text, re.DOTALL)[2]


def says(winner):
    return json.dumps({"reason": f"{winner} it is", "winner": winner})


def prefers_good(call):
    first, second = (shown(call, f"{side}.final_answer") for side in "AB")
    return says("B" if "good" in second and "good" not in first else "A")


def set_up(folder, provider, **suite):
    provider.reply = prefers_good
    return folder.configure(judges=[PREFER], suites=[{"id": "s", **suite}])


def rows(*answers):
    return [{"id": f"c{n}", "task": f"task {n}", "output": answer} for n, answer in enumerate(answers)]


def counts(preference):
    return preference.wins, preference.ties, preference.losses, preference.unmeasured


@pytest.mark.slow
def test_both_orders_are_asked_once_and_stored(folder, provider):
    set_up(folder, provider)
    folder.imported(rows("bad", "bad", "good", "so-so", "same", "bad"), "a")
    folder.imported([*rows("good", "good", "bad", "middling", "same"), {"id": "c5", "task": "?", "output": "x"}], "b")
    found = folder.json("compare", "s", "a", "b", "--judge", "prefer", status=1)
    preference = found["preference"]
    assert [preference[key] for key in ("wins", "ties", "losses", "changed", "equal", "calls")] == [2, 2, 1, 1, 1, 8]
    assert [preference[key] for key in ("winRate", "agreement", "positionBias", "usd")] == [0.6, 0.75, 0.25, 0.016]
    assert found["decision"] == "blocked_missing"  # one case in six was changed
    assert "Win rate 60.0% over 5 cases" in folder.cli("compare", "s", "a", "b", "--judge", "prefer", status=1).out
    assert counts(folder.open().compare("s", "b", "a", judge="prefer").preference) == (1, 2, 2, 0)
    assert (
        "against a [win]:\n      Shown as B: B it is\n      Shown as A: A it is"
        in folder.cli("show", "s", "b", "c0").out
    )
    assert len(provider.calls) == 8
    query = "SELECT outcome, winner, swapped_winner, swapped_reason FROM preferences WHERE evaluation = 'b'"
    assert folder.rows(f"{query} AND case_id = 'c0'") == [("win", "B", "A", "A it is")]
    assert folder.rows("SELECT (SELECT count(*) FROM scores), (SELECT sum(calls) FROM judge_calls)") == [(0, 8)]

    folder.imported(rows("good", "good", "bad", "middling", "same", "bad"), "c")
    assert folder.open().compare("s", "b", "c", judge="prefer").preference.equal == 5
    assert folder.open().compare("s", "a", "c", judge="prefer").decision == "pass"
    assert len(provider.calls) == 8
    folder.cli("prune", "s", "--keep", "1")
    assert folder.rows("SELECT DISTINCT baseline, evaluation FROM preferences") == [("a", "c")]
    assert not list(folder.path.glob(".everdict/*/preferences/s/*/b"))


@pytest.mark.slow
def test_a_gate_blocks_on_a_loss_and_on_what_is_unmeasured(folder, provider):
    set_up(folder, provider, gate=GATE)
    assert folder.imported(rows(*["good"] * 8), "a").gate.decision == "no_baseline"
    card = folder.imported(rows(*["bad"] * 8), "b")
    lost = card.gate
    assert (card.usage.judges.usd, lost.preference.first_losses[0].swapped_reason) == (0.032, "B it is")
    assert (lost.decision, lost.preference.p_value, lost.preference.ci[1] < 0.5) == ("block", 2 / 256, True)
    with pytest.raises(AssertionError, match="c7 lost: A it is"):
        card.assert_passed()
    project = folder.open()
    assert counts(project.compare("s", "b", "a").preference) == (8, 0, 0, 0)
    [group] = project.failures("s", "b")
    assert (group.kind, group.subject, group.pattern, group.runs) == ("lost", "prefer@1.0.0", "A it is", 8)
    lost_runs = project.browse("s", "b").runs({"where": [group.where]}).runs
    assert [run.reasons for run in lost_runs] == [["prefer@1.0.0 prefers a: A it is"]] * 8
    provider.reply = lambda call: "No idea." if shown(call, "task") == "task 0" else says("tie")
    lacking = folder.imported(rows(*["good too"] * 8), "c").gate
    assert (lacking.decision, counts(lacking.preference)) == ("blocked_missing", (0, 7, 0, 1))
    for name, counted in (("a", (9, 0, 0)), ("b", (0, 9, 0)), ("c", (0, 1, 1))):
        folder.cli("report", "s", name, "junit.xml")
        xml = (folder.path / "junit.xml").read_text()
        assert tuple(xml.count(f"<{tag} ") for tag in ("skipped", "failure", "error")) == counted
    provider.reply, paid = says("tie"), len(provider.calls)
    assert folder.open().compare("s", "a", "c").decision == "blocked_missing"
    assert folder.open().compare("s", "a", "c", judge="prefer", fresh=True).decision == "pass"
    folder.open().compare("s", "c", "a", judge="prefer", fresh=True)
    assert len(provider.calls) == paid + 2

    folder.configure(judges=[PREFER | {"version": "2.0.0", "rubric": "Which is kinder?"}])
    [work] = folder.open().rejudge("s", dry_run=True).judges
    assert (work.missing, work.calls, work.estimated_usd > 0) == (16, 32, True)

    folder.cli("baseline", "export", "s", "-o", "base.json")
    with pytest.raises(InputError, match="baseline file holds none"):
        folder.imported(rows("x"), "d", baseline=str(folder.path / "base.json"))
    assert folder.rows("SELECT count(*) FROM evaluations") == [(3,)]


@pytest.mark.slow
def test_in_dagster_trials_are_paired_and_a_crash_loses(folder, provider, instance):
    source = "def answer(case):\n    return 'good'"
    folder.agent(source, [{"id": f"c{n}", "task": f"task {n}"} for n in range(2)])
    suite = {"dataset": "d", "harnesses": ["agent"], "gate": GATE}
    set_up(folder, provider, **suite, trials=2).open().evaluate("s", name="a")
    source = "def answer(case):\n    assert case.id != 'c0'\n    return 'good too'"
    folder.agent(source, [{"id": f"c{n}", "task": f"task {n}"} for n in range(2)], version="2.0.0")
    project = set_up(folder, provider, **suite, trials=3).open()
    materialize(build_definitions(project), instance, "agent@2.0.0", raise_on_error=False)
    gate = project.scorecard("s", "agent@2.0.0").gate
    assert (counts(gate.preference), gate.preference.cases, gate.preference.win_rate) == ((0, 3, 3, 0), 2, 0.25)
    assert (gate.decision, len(provider.calls)) == ("inconclusive", 6)


@pytest.mark.slow
def test_a_budget_and_an_outage_are_resumed(folder, provider):
    set_up(folder, provider, budget={"usd": 0.005}, concurrency=1)
    folder.imported(rows(*["bad"] * 4), "a")
    folder.imported(rows(*["good"] * 4), "b")
    with pytest.raises(StoppedError, match="budget"):
        folder.open().compare("s", "a", "b", judge="prefer")
    assert len(provider.calls) == 3
    set_up(folder, provider)
    provider.reply = Status(401)
    with pytest.raises(SetupError, match="401"):
        folder.open().compare("s", "a", "b", judge="prefer")
    provider.reply, provider.calls = prefers_good, []
    assert counts(folder.open().compare("s", "a", "b", judge="prefer").preference) == (4, 0, 0, 0)
    assert len(provider.calls) == 5


def test_a_judge_that_goes_by_position_passes_nothing(folder, provider):
    set_up(folder, provider, gate=GATE).imported(rows(*["good"] * 8), "a")
    provider.reply = says("A")
    gate = folder.imported(rows(*["bad"] * 8), "b").gate
    assert (gate.decision, "agree in 0% of 8 judged pairs" in gate.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("agreement", "cases", "passes"), [(0.5, 20, 19), (0.5, 100, 5), (0.9, 20, 173), (0.9, 100, 198)]
)
@pytest.mark.slow
def test_a_coin_seldom_passes_a_gate_and_a_steady_judge_mostly_does(agreement, cases, passes):
    """Of 200 comparisons of equal agents."""
    chance, judge = random.Random(0), JudgeRef(id="j", version="1", digest="d", kind="pairwise")

    def pair(case):
        first = chance.choice("AB")
        second = {"A": "B", "B": "A"}[first] if chance.random() < agreement else first
        ids = {"case_id": str(case), "trial": 0, "run_id": "b", "baseline_trial": 0, "baseline_run_id": "a"}
        return Pair(**ids, winner=first, swapped_winner=second, outcome=outcome_of(first, second))

    rulings = [ruling(summarize(judge, list(map(pair, range(cases))), 0.05), GateSpec()) for _ in range(200)]
    assert [decision for decision, _ in rulings].count("pass") == passes


def test_it_cannot_score_one_run(folder, provider):
    set_up(folder, provider).imported(rows("x"), "a")
    for command in (["judge", "try", "prefer"], ["rejudge", "s", "--judge", "prefer"]):
        assert "compare SUITE A B --judge prefer" in folder.cli(*command, status=2).err
    with pytest.raises(InputError, match="is pairwise"):
        folder.suite(PREFER).imported(rows("x"), "b")
    assert not provider.calls


@pytest.mark.slow
@pytest.mark.parametrize("judge", ["GPT-4.Vanilla", "GPT-4.CoT", "LLaMA2.CoT", "PaLM2.Vanilla"])
def test_llmbar_gives_its_published_figures(folder, provider, data, judge):
    recorded = json.loads((data / f"llmbar/Natural.{judge}.result.json").read_text())
    published = json.loads((data / f"llmbar/Natural.{judge}.statistics.json").read_text())
    by_task = {row["input"].strip(): row for row in recorded}

    def replay(call):
        """The recorded text, in our form. Its winner is read from the text, which names places and not outputs."""
        row = by_task[shown(call, "task").strip()]
        is_swapped = shown(call, "A.final_answer").strip() != row["output_1"].strip()
        text = row["results"][0][f"swap = {is_swapped}"]["completion"][0]
        named = re.findall(r"Output \(([ab])\) is better", text) or re.findall(r"^Output \(([ab])\)", text.strip())
        return json.dumps({"reason": text, "winner": named[-1].upper()}) if named else text

    set_up(folder, provider)
    provider.reply = replay
    for side in "12":
        runs = [{"id": str(n), "task": row["input"], "output": row[f"output_{side}"]} for n, row in enumerate(recorded)]
        folder.imported(runs, side)
    preference = folder.open().compare("s", "1", "2", judge="prefer").preference
    labels = [recorded[int(pair.case_id)]["label"] for pair in preference.pairs]
    ours = {
        "correct_False": sum(
            pair.winner == "AB"[label - 1] for pair, label in zip(preference.pairs, labels, strict=True)
        ),
        "correct_True": sum(
            pair.swapped_winner == "BA"[label - 1] for pair, label in zip(preference.pairs, labels, strict=True)
        ),
        "correct_both": sum(
            pair.outcome == ("loss", "win")[label - 1] for pair, label in zip(preference.pairs, labels, strict=True)
        ),
        # LLMBar counts two unreadable replies as agreeing.
        "equal": round(preference.agreement * preference.judged) + preference.unmeasured,
    }
    assert ours == {name: int(published[name].split()[0]) for name in ours}
    assert preference.unmeasured == (2 if judge == "PaLM2.Vanilla" else 0)
