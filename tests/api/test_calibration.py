import dagster as dg
import pytest

from everdict_dagster import build_definitions
from everdict_dagster.records.data.judgments import NewJudgment
from everdict_dagster.records.results.calibration import Confusion
from tests.support.samples import MATCH, answers, builtin


def say(project, case, verdict, **rest):
    project.judgments.record(suite="s", evaluation="e", case_id=f"c{case}", verdict=verdict, **rest)


def test_weighted_majorities_ties_disagreements_and_versions(folder):
    folder.suite(builtin("regex", "match", pattern=".")).imported(answers(wrong=(0, 1)))
    project = folder.suite(MATCH | {"version": "2.0.0"}).open()
    project.rejudge("s")
    project.judgments.create_class("expert", 3)
    for case, verdict in enumerate(["no", "no", "yes", "yes", "yes", "yes"]):
        say(project, case, verdict)
    say(project, 2, "no", participant_id="p")
    say(project, 3, "no", participant_id="p", judge_class_id="expert", reason="rude")
    say(project, 4, "yes", participant_id="p")

    result = project.calibrate("s", "match")
    assert (result.judge, result.n, result.ties, result.accuracy) == ("match@2.0.0", 5, 1, 0.8)
    assert result.confusion == Confusion(both_pass=2, only_judge_passes=1, only_people_pass=0, both_fail=2)
    assert [(one.case_id, one.people_reasons) for one in result.disagreements] == [("c3", ["p (no): rude"])]
    assert (result.people.runs, result.people.agreement, result.people.alpha) == (
        3,
        pytest.approx(1 / 3),
        pytest.approx(-0.25),
    )
    assert [(one.judge, one.accuracy_delta) for one in result.others] == [("match@1.0.0", pytest.approx(-0.4))]
    assert [question.run.case.id for question in project.judgments.queue("s", "e", "disagreements")] == ["c2", "c3"]
    assert "<svg" in result._repr_html_()
    assert "kappa 0.615" in folder.cli("calibrate", "s").out


@pytest.mark.slow
def test_only_the_drawn_sample_in_its_order_corrects_the_scorecard(folder):
    folder.suite(MATCH).imported(answers(wrong=range(20), count=200))
    project = folder.open()
    for case in range(20):
        say(project, case, "no")
    assert project.scorecard("s", "e").corrected is None

    sample = project.judgments.draw_sample("s", size=40)
    assert project.judgments.draw_sample("s", size=100)[:40] == sample
    questions = project.judgments.queue("s", "e", "sample")
    truth = [
        NewJudgment(run_id=one.run.id, verdict="yes" if int(one.run.case.task) >= 100 else "no") for one in questions
    ]
    skipped = next(n for n, one in enumerate(questions) if n >= 15 and int(one.run.case.task) >= 20)
    project.judgments.record_all(truth[:skipped] + truth[skipped + 1 :])
    assert project.scorecard("s", "e").corrected.judged == skipped
    project.judgments.record_all(truth)
    card = project.scorecard("s", "e")
    assert (card.verdict.pass_rate, card.corrected.judged) == (0.9, 100)
    assert card.corrected.pass_rate == pytest.approx(0.5, abs=0.2)
    assert "Corrected by people's judgments of 100 of 100" in folder.cli("scorecard", "s", "e").out


@pytest.mark.parametrize(
    ("judged", "wrong", "passed", "severity"), [(0, 0, False, "WARN"), (30, 0, True, "ERROR"), (30, 12, False, "ERROR")]
)
@pytest.mark.slow
def test_the_calibration_asset_checks_kappa(folder, judged, wrong, passed, severity):
    folder.suite(MATCH, calibration={}).imported(answers(wrong=range(15)))
    project = folder.open()
    for case in range(judged):
        say(project, case, "no" if wrong <= case < 15 else "yes")
    [asset] = [asset for asset in build_definitions(project).assets if dg.AssetKey(["s", "calibration"]) in asset.keys]
    [check] = dg.materialize([asset]).get_asset_check_evaluations()
    assert (check.passed, check.severity.value) == (passed, severity)


@pytest.mark.slow
def test_every_view_is_a_dataframe(folder):
    folder.suite(MATCH).imported(answers(), "other")
    folder.imported(answers(count=3))
    project = folder.open()
    say(project, 1, "yes")
    sizes = {view: len(project.frame(view, "s", "e")) for (view,) in folder.rows("SHOW TABLES")}
    assert (sizes["scores"], sizes["events"], sizes["judgments"], sizes["evaluations"]) == (3, 6, 1, 1)
