from datetime import timedelta

import pytest

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import InputError, StoreError
from everdict_dagster.records.data.evaluations import now
from everdict_dagster.store.files import Files
from tests.support.dagster_runs import tick
from tests.support.samples import ECHO, MATCH, builtin, model_judge, numbered_cases, outputs


def evaluated(folder, names="abcd", **settings):
    project = folder.agent(ECHO, numbered_cases(3)).suite(MATCH, **settings).open()
    for name in names:
        project.evaluate("s", name=name)
    return project


def listed(project):
    return "".join(listing.evaluation for listing in project.evaluations("s"))


def on_disk(folder):
    return "".join(sorted({path.name for path in folder.path.glob(".everdict/default/*/s/?")}))


@pytest.mark.slow
def test_a_pruned_evaluation_vanishes_and_says_why(folder):
    project = evaluated(folder)
    assert "would prune b, c. a stays" in folder.cli("prune", "--keep", 1, "--dry-run").out
    assert listed(project) == on_disk(folder) == "abcd"
    assert folder.json("prune", "s", "--keep", 1) == [
        {"suite": "s", "pruned": ["b", "c"], "baselines": ["a"], "dryRun": False}
    ]
    assert listed(project) == on_disk(folder) == "ad"
    for view in ("evaluations", "cases", "runs", "events", "scores", "score_history", "verdicts", "scorecards"):
        assert folder.rows(f"SELECT DISTINCT evaluation FROM {view} ORDER BY 1") == [("a",), ("d",)]
    assert [card.evaluation for card in project.steps("s").trend(project.scorecard("s", "d"))] == ["a", "d"]
    for use in (
        lambda: project.scorecard("s", "b"),
        lambda: project.scorecard("s", "b", judge="match@1.0.0"),
        lambda: project.evaluate("s", name="b"),
        lambda: project.compare("s", "b", "d"),
        lambda: project.rejudge("s", evaluations=["b"]),
        lambda: project.promote_baseline("s", "b"),
        lambda: project.frame("runs", "s", "b"),
        lambda: folder.imported(outputs(1), "b"),
    ):
        with pytest.raises(InputError, match="'b' was pruned"):
            use()
    folder.suite(MATCH, builtin("steps")).open().rejudge("s")
    assert on_disk(folder) == "ad"


@pytest.mark.slow
def test_the_pinned_and_the_named_baseline_both_stay(folder):
    evaluated(folder).promote_baseline("s", "b")
    project = folder.suite(MATCH, baseline="c").open()
    project.prune(keep=0)
    assert listed(project) == "bc"
    assert folder.rows("SELECT evaluation FROM baselines") == [("b",)]


@pytest.mark.slow
def test_a_report_outlives_the_former_baseline_that_it_was_gated_on(folder):
    project = evaluated(folder, "ab", gate={"maxDrop": 0.1})
    project.promote_baseline("s", "b")
    project.prune(keep=1)
    project.report("s", "b", folder.path / "b.html")
    assert "100.0%" in (folder.path / "b.html").read_text()


@pytest.mark.slow
def test_age_counts_from_when_an_evaluation_began(folder, monkeypatch):
    project = evaluated(folder, "ab")
    monkeypatch.setattr("everdict_dagster.operations.results.prune.now", lambda: now() + timedelta(days=10))
    assert [project.prune(older_than=days)[0].pruned for days in (11, 9)] == [[], ["b"]]


@pytest.mark.parametrize("limits", [{}, {"keep": 1, "older_than": 1}, {"keep": -1}, {"older_than": float("nan")}])
def test_it_takes_exactly_one_sound_limit(folder, limits):
    with pytest.raises(InputError, match="--keep"):
        folder.suite().open().prune(**limits)


@pytest.mark.slow
def test_the_next_prune_finishes_one_that_stopped(folder, monkeypatch):
    def refuse(self, location):
        raise PermissionError(13, "Permission denied")

    project = evaluated(folder)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Cannot remove"):  # noqa: PT012
        patch.setattr(Files, "_remove_folder", refuse)
        project.prune(keep=1)
    assert (listed(project), on_disk(folder)) == ("ad", "abcd")
    assert folder.rows("SELECT count(*) FROM runs") == [(6,)]
    assert project.prune(keep=100)[0].pruned == []
    assert on_disk(folder) == "ad"


def test_a_pruned_verdict_is_not_reused(folder, provider):
    folder.suite(model_judge()).imported(outputs(1), "a")
    folder.imported(outputs(3), "b")
    folder.open().prune(keep=0)
    assert folder.imported(outputs(3), "c").usage.judges.reused == 1


@pytest.mark.slow
def test_dagster_drops_the_partition_and_its_pending_work(folder, instance):
    evaluated(folder).prune(keep=1)
    instance.add_dynamic_partitions("s_evaluations", list("abcd"))
    definitions = build_definitions(folder.suite(MATCH, builtin("steps")).open())
    result = tick(definitions, instance, "s_evaluations_sensor")
    assert [request.partition_keys for request in result.dynamic_partitions_requests] == [["agent@1.0.0"], ["b", "c"]]
    assert result.asset_events[-1].metadata["evaluations"].value == "a, d"


@pytest.mark.slow
def test_judgments_and_judged_sets_outlive_their_evaluation(folder):
    project = evaluated(folder, "ab")
    sheet = folder.write("sheet.csv", "evaluation,case_id,verdict\nb,c1,yes\nb,c2,no")
    judgment = project.judgments.import_sheet("s", sheet).judgments[0]
    before = project.judged_sets.build("before", suite="s")
    project.judged_sets.score("before")
    assert [len(pruning.pruned) for pruning in project.prune(keep=0)] == [1, 1]

    assert project.judgments.get(judgment.id).run.output == "1"
    assert folder.rows("SELECT case_id, yes, no FROM judged_items ORDER BY 1") == [("c1", 1, 0), ("c2", 0, 1)]
    assert project.judged_sets.build("after", suite="s").digest == before.digest
    assert project.judged_sets.score("before").gate.baseline == "recorded-before-1.0.0"
    with pytest.raises(InputError, match="'b' was pruned"):
        project.judgments.import_sheet("s", sheet)
