import json
import re

import dagster as dg
import pandas as pd
import pytest
import yaml

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import InputError, StoppedError
from tests.support.samples import split_of_task

pytestmark = pytest.mark.slow

JUDGE = {"id": "j", "version": "1.0.0", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it helpful?"}
CASES = 80


def reply(call):
    """It passes everything, until a rubric tells it that rudeness fails. `junk` never learns."""
    if "You revise the rubric" in call.text:
        return "Is it helpful? Rudeness fails."
    passed = not ("Rudeness fails" in call.text and "rude answer" in call.text and call.body["model"] != "junk")
    return json.dumps({"reason": "so it seems", "score": int(passed), "pass": passed})


@pytest.fixture
def labelled(folder, provider):
    provider.reply = reply
    cheap = provider.binding(id="small", model="small", price={"input": 0.1, "output": 1})
    junk = provider.binding(id="junk", model="junk", price={"input": 0.01, "output": 0.1})
    folder.configure(models=[provider.binding(), cheap, junk]).suite(JUDGE)
    rows = [
        {"id": f"c{n}", "task": f"task <{n}>", "output": f"{'rude' if n % 2 else 'kind'} answer"}
        | {"ann": "no" if n % 2 else "yes", "why": f"curt <{n}>", "parity": n % 2}
        for n in range(CASES)
    ]
    folder.imported(rows, mapping={"label.ann": "ann", "reason": "why"})
    provider.calls.clear()
    return folder


def test_align_learns_from_train_alone_and_proposes_the_cheapest_good_judge(labelled, provider):
    project = labelled.open()
    with pytest.raises(InputError, match="nope"):
        project.judges.align("s", "j", models=["nope"])
    assert not provider.calls

    result = project.judges.align("s", "j")
    assert (result.outcome, result.chosen) == ("better", "revised rubric, model small")
    assert (result.before.kappa, result.after.kappa, result.after.n) == (0, 1, result.splits["test"])
    changed = {"version": "1.1.0", "model": {"ref": "small", "version": "1.0.0"}}
    assert result.spec == JUDGE | changed | {"rubric": "Is it helpful? Rudeness fails."}
    taught = {number for call in provider.calls for number in re.findall(r"curt <(\d+)>", call.text)}
    assert {split_of_task(f"task <{number}>") for number in taught} == {"train"}
    assert result.usage.calls == len(provider.calls)
    assert list(result.frame().query("split == 'test'").kappa) == [0, 1]

    paid = len(provider.calls)
    assert "Better: revised rubric" in labelled.cli("judge", "align", "s", "j", "--out", "new.yaml").out
    assert len(provider.calls) == paid
    assert len(project.calibrate("s", "j", split="dev").looks) == 1
    labelled.suite(yaml.safe_load((labelled.path / "new.yaml").read_text())).open().rejudge("s")
    assert len(provider.calls) == paid


def test_a_draft_is_calibrated_within_a_budget_and_changes_no_scorecard(labelled, provider):
    project, draft = labelled.open(), JUDGE | {"rubric": "Rudeness fails."}
    card, views = project.scorecard("s", "e"), labelled.rows("SELECT count(*) FROM scores")
    with pytest.raises(StoppedError, match="used up"):
        project.calibrate("s", draft, budget_usd=0.004)
    result = project.calibrate("s", "j", draft, split="dev", by="parity")
    assert (result.accuracy, result.tpr, result.tnr, result.looks) == (result.always_yes, 1, 0, [])
    assert (result.others[0].same_runs.n, result.others[0].kappa) == (result.splits["dev"], 1)
    assert {one.value: one.accuracy for one in result.slices} == {"0": 1, "1": 0}
    assert result.others[0].judge != result.judge
    first = result.disagreements.frame().iloc[0]
    assert (first.output, first.judge_reason, first.split) == ("rude answer", "so it seems", "dev")

    assert [one.runs for one in project.calibrate("s", draft).looks] == [result.splits["test"]]
    assert len(provider.calls) == CASES
    assert (project.scorecard("s", "e"), labelled.rows("SELECT count(*) FROM scores")) == (card, views)
    short = project.judges.align("s", "j", budget_usd=0)
    assert (short.outcome, len(provider.calls)) == ("keep", CASES)
    assert "Not tried: examples, for want of budget." in " ".join(short.notes)


def test_rows_that_share_a_task_share_a_split(folder):
    rows = [
        {"id": n, "task": f"t{n % 20}", "output": "x", "score.j": 1, "ann": "yes", "t": f"t{n % 20}"}
        for n in range(100)
    ]
    folder.suite().imported(rows, mapping={"label.ann": "ann"})
    slices = [folder.open().calibrate("s", "j", split=split, by="t").slices for split in ("train", "dev", "test")]
    assert [one.n for some in slices for one in some] == [5] * 20


def test_a_conversation_that_is_held_out_is_never_quoted(folder, provider):
    provider.reply = reply
    rows = [
        {
            "id": f"c{n}",
            "messages": [{"role": "user", "content": f"task {n % 4}"}],
            "output": f"answer {n}",
            "ann": "no" if n % 2 else "yes",
            "why": "curt",
        }
        for n in range(CASES)
    ]
    folder.configure(models=[provider.binding()]).suite(JUDGE).imported(
        rows, mapping={"label.ann": "ann", "reason": "why"}
    )
    project = folder.open()
    result = project.judges.align("s", "j")
    assert not any("curt" in call.text for call in provider.calls)
    assert "whose task is also in dev or test" in " ".join(result.notes)
    for notes in (result.notes, project.calibrate("s", "j", split="train").notes):
        assert "In more than one split: 4 of 4 tasks." in " ".join(notes)


def test_the_best_on_dev_is_named_when_a_cheaper_one_is_chosen(labelled, provider):
    slip = next(n for n in range(1, CASES, 2) if split_of_task(f"task <{n}>") == "dev")
    passes = json.dumps({"reason": "so it seems", "score": 1, "pass": True})

    def slipping(call):
        number = int(re.findall(r"task <(\d+)>", call.text)[0])
        is_wrong = number == slip or split_of_task(f"task <{number}>") == "test"
        return passes if call.body["model"] == "small" and is_wrong else reply(call)

    provider.reply = slipping
    result = labelled.open().judges.align("s", "j", models=["small"])
    assert (result.outcome, result.chosen, result.best) == ("keep", "revised rubric, model small", "revised rubric")
    assert result.summary.startswith("Keep j@1.0.0 for now.")
    assert "The best on dev, revised rubric, was not tested" in result.summary
    best = labelled.json("judge", "align", "s", "j", "--model", "small", "--ignore-cost")
    assert (best["outcome"], best["chosen"], best["gap"]) == ("better", "revised rubric", 0)


def test_the_asset_spends_nothing_and_keeps_test_unseen(labelled, provider):
    judges = [JUDGE, JUDGE | {"id": "new"}]
    labelled.configure(judges=judges, suites=[{"id": "s", "judges": ["j"], "calibration": {"judges": ["j", "new"]}}])
    project = labelled.open()
    assets = build_definitions(project, standalone=True).assets
    asset = next(one for one in assets if any(key.path[-1] == "calibration" for key in getattr(one, "keys", ())))
    made = dg.materialize([asset]).get_asset_materialization_events()[0]
    shown = made.materialization.metadata["calibration"].value.replace("\\", "")
    assert "new@1.0.0 has no stored score" in shown
    assert {split_of_task(f"task <{n}>") for n in re.findall(r"e/c(\d+)", shown)} == {"train", "dev"}
    assert (provider.calls, project.calibrate("s", "j", split="dev").looks) == ([], [])


def test_recorded_scores_are_read_alike_in_every_split(folder):
    failed = [n for n in range(200) if split_of_task(f"t{n}") == "test"][:18]
    rows = [
        {"id": f"c{n}", "task": f"t{n}", "output": "x", "ann": (stars := n % 5 + 1)}
        | {"own": -1 if n in failed else stars, "harm": 6 - stars, "big": 1234559 + stars}
        for n in range(200)
    ]
    mapping = {"label.ann": "ann"} | {f"score.{name}": name for name in ("own", "harm", "big")}
    folder.suite(labels={"scale": [1, 5], "passThreshold": 3.5}).imported(rows, mapping=mapping)
    project, older = folder.open(), folder.path / "older.yaml"

    harm = project.judges.align("s", "harm")
    assert harm.summary.startswith("The score of harm runs the other way")
    assert (harm.outcome, harm.tested, harm.looks, list(harm.frame().split.unique())) == ("keep", False, [], ["dev"])
    older.write_text("older")
    assert "Nothing was written" in folder.cli("judge", "align", "s", "harm", "--out", older).err

    own, on_test = project.judges.align("s", "own"), project.calibrate("s", "own", split="test")
    assert (own.outcome, own.before.kappa, own.before.unmeasured) == ("keep", 1, 18)
    assert (on_test.kappa, on_test.unmeasured) == (1, 18)
    assert "lies outside the values of own, 1 to 5" in " ".join(project.calibrate("s", "own", threshold=7).notes)
    big = project.judges.align("s", "big")
    assert big.summary.startswith("Better: threshold 1234562.5.")
    assert "200 of its 200 values lie outside 1 to 5" in " ".join(big.notes)


def test_hanna(folder, data):
    stories = pd.read_csv(data / "hanna/coherence.csv")
    stories["id"] = stories.system + "-" + stories.prompt.astype(str)
    project = folder.suite(labels={"scale": [1, 5], "passThreshold": 3.5}).open()
    mapping = {"task": "prompt", "output": "system", "score.chatgpt": "ChatGPT", "score.orca": "OrcaPlatypus"}
    project.import_runs("s", stories, name="e", mapping=mapping | {f"label.r{n}": f"rater{n}" for n in (1, 2, 3)})

    chatgpt, orca = (project.judges.align("s", judge) for judge in ("chatgpt", "orca"))
    assert (chatgpt.outcome, chatgpt.threshold) == ("keep", None)
    assert (chatgpt.before.kappa, chatgpt.after.kappa) == pytest.approx((0.262, 0.290), abs=0.001)
    assert (orca.outcome, orca.threshold) == ("keep", None)
    assert orca.summary.startswith("Nothing is better beyond noise")

    result = project.calibrate("s", "chatgpt", "orca")
    assert (result.kendall, result.spearman) == pytest.approx((0.3765, 0.4475), abs=5e-5)
    assert (result.kappa, result.others[0].kappa) == pytest.approx((0.28, 0.33), abs=0.006)
    assert (result.n, result.others[0].unmeasured, len(result.looks)) == (1056, 2, 3)


def test_pandalm(folder, data):
    pairs, gpt, panda = (
        pd.read_json(data / f"pandalm/{name}testset-v1.json") for name in ("", "gpt-3.5-turbo-", "pandalm-7b-")
    )
    pairs = pairs.assign(gpt=pd.to_numeric(gpt.gpt_result.replace("Tie", "0"), "coerce"), panda=panda.pandalm_result)
    project = folder.suite(labels={"choices": ["1", "2", "0"]}).open()
    mapping = {"caseId": "idx", "task": "instruction", "output": "cmp_key", "score.gpt": "gpt", "score.panda": "panda"}
    project.import_runs("s", pairs, name="e", mapping=mapping | {f"label.p{n}": f"annotator{n}" for n in (1, 2, 3)})

    result = project.calibrate("s", "gpt", "panda")
    assert (result.accuracy, result.n, result.unmeasured) == (pytest.approx(697 / 974), 974, 25)
    assert (result.others[0].accuracy, result.others[0].same_runs.n) == (pytest.approx(667 / 999), 974)
    assert [round(pair.kappa, 2) for pair in result.people.pairs] == [0.85, 0.88, 0.86]
    assert result.people.majorities == {"0": 105, "1": 422, "2": 472}
