"""Every interface refuses the same mistakes before anything is paid for, and reads names alike."""

from typing import get_args

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from everdict_dagster.operations.build.harnesses import HARNESS_KINDS
from everdict_dagster.operations.build.judges import JUDGE_KINDS
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.specs.harnesses import HarnessSpec
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.store.registry import Entry
from tests.support.dagster_runs import materialize, shown, tick
from tests.support.provider import PASS, Status
from tests.support.samples import ECHO, MATCH, builtin, code_judge, metric, model_judge, numbered_cases

PAID = "def answer(case):\n    open(__file__ + '.paid', 'w')\n    return case.task"
GRADED = [case | {"graders": [{"id": "judge", "config": {"rubric": "Good?"}}]} for case in numbered_cases(2)]

MISTAKES = {
    "voter": ({}, {"verdict": ["mtach"]}, "names 'mtach'.*Did you mean 'match'"),
    "unpriced grader model": ({}, {"graderModel": "free", "budget": {"usd": 1}}, "price of home-made is unknown"),
    "unpriced judge": ({"model": "free"}, {"budget": {"usd": 1}}, "price of home-made is unknown"),
    "grader model": ({}, {"graderModel": {"ref": "mm"}}, "no model 'mm'"),
    "rubric": ({"rubric": {"id": "helpfull"}}, {}, "no rubric 'helpfull'. Did you mean 'helpful'"),
    "model": ({"model": {"ref": "mm"}}, {}, "no model 'mm'"),
    "baseline": ({}, {"baseline": "gone"}, "no evaluation.*'gone'"),
}


def in_dagster(job):
    def run(folder, instance):
        try:
            materialize(build_definitions(folder.open()), instance, "old" if "rejudge" in job else "e", job)
        except dg.Failure as failure:
            raise InputError(failure.description) from None

    return run


def by_command(*arguments):
    def run(folder, instance):
        raise InputError(folder.cli(*arguments, status=2).err)

    return run


INTERFACES = {
    "python": lambda folder, _: folder.open().evaluate("s"),
    "eval": by_command("eval", "s"),
    "import": by_command("import", "s", "old.jsonl", "--name", "e"),
    "rejudge": by_command("rejudge", "s"),
    "dagster": in_dagster("s_evaluate"),
    "dagster backfill": in_dagster("s_rejudge"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.slow
def test_a_mistake_is_refused_alike_everywhere_before_any_call(folder, provider, instance, mistake):
    judge, settings, told = MISTAKES[mistake]
    free = provider.binding(id="free", model="home-made", price=None)
    folder.configure(models=[provider.binding(), free], rubrics=[{"id": "helpful", "version": "1", "text": "Is it?"}])
    folder.agent(PAID, GRADED).suite().imported([case | {"output": "x"} for case in numbered_cases(2)], "old")
    folder.suite(MATCH, model_judge(**judge), **settings)
    for name, use in INTERFACES.items():
        with pytest.raises(InputError, match=told):
            use(folder, instance)
        assert (provider.calls, (folder.path / "agent.py.paid").exists()) == ([], False), name
    assert [listing.evaluation for listing in folder.open().evaluations()] == ["old"]


@pytest.mark.parametrize(
    ("gate", "told"),
    [
        ({"metrics": ["judge:matc"]}, "among its `metrics`.*Did you mean .judge:match"),
        ({"floors": {"verdcit": 0.5}}, "'verdcit' among its `floors`.*'verdict'"),
        ({"floors": {"judge:q:tnoe": 0.5}}, "'judge:q:tnoe' among its `floors`.*'judge:q:tone'"),
        ({"metrics": ["jduge:match"]}, "'jduge:match' among its `metrics`"),
        ({"critical": ["c01"]}, "`critical` case 'c01'"),
    ],
)
def test_a_gate_that_could_only_block_is_refused_before_the_agent_runs(folder, provider, gate, told):
    toned = model_judge(criteria=[{"id": "tone", "description": "Kind"}])
    with pytest.raises(InputError, match=told):
        folder.agent(PAID, GRADED).suite(MATCH, toned, gate=gate).open().evaluate("s")
    assert not folder.has_store


def test_a_registered_judge_whose_rubric_has_gone_is_a_visible_skip(folder, provider):
    folder.suite().open()._context.store.registry.register(
        [Entry("judge", model_judge(rubric={"id": "gone"}, version="1"))]
    )
    card = folder.configure(suites=[{"id": "s", "judges": ["q"]}]).imported([{"output": "x"}])
    assert [(problem.reason, "rubric 'gone'" in problem.detail) for problem in card.problems] == [("unsupported", True)]


def test_every_kind_of_spec_is_in_its_table():
    for union, table in ((JudgeSpec, JUDGE_KINDS), (HarnessSpec, HARNESS_KINDS)):
        specs = {get_args(spec.model_fields["kind"].annotation)[0]: spec for spec in get_args(get_args(union)[0])}
        assert specs == {name: kind.spec for name, kind in table.items()}


@pytest.fixture
def blocked(folder):
    lenient = builtin("regex", "match", pattern=".") | {"version": "2.0.0"}
    folder.agent(ECHO, numbered_cases(20)).suite(MATCH, lenient, gate={}, trials=1)
    folder.config["suites"][0]["judges"] = ["match@1.0.0"]
    folder.configure().open().evaluate("s", name="good")
    folder.write("agent.py", "def answer(case): return 'no'")
    assert folder.open().evaluate("s", name="bad").gate.decision == "block"
    return folder


def assert_still_blocked(folder):
    assert [(one["verdict"]["passRate"], one["decision"]) for one in folder.json("list")] == [
        (1, "no_baseline"),
        (0, "block"),
    ]
    assert folder.json("compare", "s", "good", "bad", status=1)["decision"] == "block"
    assert folder.rows("SELECT pass_rate, decision FROM scorecards WHERE evaluation = 'bad'") == [(0, "block")]
    assert folder.rows("SELECT count(*) FROM verdicts WHERE passed") == [(20,)]
    assert folder.json("scorecard", "s", "bad", "--judge", "match@2.0.0")["verdict"]["passRate"] == 1
    assert folder.rows("SELECT pass_rate FROM other_scorecards WHERE evaluation = 'bad'") == [(1,)]


@pytest.mark.slow
def test_trying_another_version_moves_no_decision(blocked):
    assert "move no decision" in blocked.cli("rejudge", "s", "--judge", "match@2.0.0").out
    assert_still_blocked(blocked)


@pytest.mark.slow
def test_a_launchpad_override_moves_no_check_trend_or_alert(blocked, instance):
    alerts = []
    definitions = build_definitions(blocked.open(), on_regression=lambda _, card: alerts.append(card.evaluation))
    cursor = tick(definitions, instance, "s_regression_sensor").cursor
    other = {"resources": {"s_judge_match": {"config": {"id": "match", "version": "2.0.0"}}}}
    result = materialize(definitions, instance, "bad", "s_rejudge", run_config=other)
    metadata = shown(result)["s/scorecard"]
    assert (metadata["pass_rate"], "Pass rate 100.0%" in metadata["by_other_judges"]) == (0, True)
    assert [check.passed for check in result.get_asset_check_evaluations() if check.check_name == "gate"] == [False]
    tick(definitions, instance, "s_regression_sensor", cursor)
    assert alerts == ["bad"]
    assert_still_blocked(blocked)


@pytest.mark.slow
def test_a_rebuilt_judged_set_has_one_baseline(folder):
    project = folder.agent(ECHO, numbered_cases(3)).suite(MATCH).open()
    project.evaluate("s", name="e")
    for version, case in (("1.0.0", "c0"), ("2.0.0", "c1")):
        project.judgments.record(suite="s", evaluation="e", case_id=case, verdict="yes")
        project.judged_sets.build("gold", suite="s")
        answers = {
            project.judged_sets.score("gold").gate.baseline,
            project.import_runs(
                "gold", folder.write("r.jsonl", [{"id": case, "output": case[1]}]), name=f"i{version}"
            ).gate.baseline,
            *(one["evaluation"] for one in folder.json("list", "gold") if one["isBaseline"]),
            folder.json("baseline", "export", "gold")["outcomes"]["evaluation"]["name"],
            folder.rows("SELECT arg_max(evaluation, created_at) FROM baselines WHERE suite = 'gold'")[0][0],
        }
        assert answers == {f"recorded-gold-{version}"}


def test_a_metric_is_not_gated_for_its_name(folder):
    script = """
        import json, sys
        value = float(json.load(open(sys.argv[1]))["output"])
        parts = [{"metric": f"judge:{name}", "value": value} for name in ("ndcgAtK", "keptShare", "judgedCoverage")]
        print(json.dumps([{"metric": "judge", "value": 1, "pass": True}, *parts]))
    """
    folder.configure(runtime="local").suite(code_judge(script), gate={})
    cards = [folder.imported([{"output": value}] * 10, value) for value in "10"]
    assert (cards[1].gate.decision, cards[1].gate.metrics[1].reading) == ("pass", "regressed")


def test_a_recorded_score_and_a_grader_of_one_name_stay_apart(folder):
    cases = [case | {"graders": [{"id": "answer-match"}]} for case in numbered_cases(4)]
    rows = [case | {"output": case["task"], "score.answer_match": 0.25} for case in numbered_cases(4)]
    card = folder.agent(ECHO, cases).suite().imported(rows)
    assert (metric(card, "answer_match").mean, metric(card, "graders:answer_match").mean) == (0.25, 1)


@pytest.mark.slow
def test_an_at_sign_names_a_harness_only_where_it_can(folder, instance):
    project = folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open()
    for name in ("nightly@monday", "nightly@2", "agent@2027-01-02"):
        assert project.evaluate("s", name=name).verdict.passed == 1
    assert materialize(build_definitions(project), instance, "weekly@friday").success
    for slip in ("agnet@1.0.0", "agent@1.0.1"):
        with pytest.raises(InputError, match="Did you mean"):
            project.evaluate("s", name=slip)


def test_scores_that_the_suites_judges_fill_in_beside_another_show_everywhere(folder, provider):
    provider.reply = Status(500)
    folder.suite(model_judge(), MATCH).config["suites"][0]["judges"] = ["q"]
    assert folder.configure().imported([{"output": "x"}]).verdict.undecided == 1
    provider.reply = PASS
    folder.cli("rejudge", "s", "--judge", "match")
    assert [(one["status"], one["verdict"]["passed"]) for one in folder.json("list")] == [("complete", 1)]
