import json
import os

import pytest

from everdict_dagster.records.base.errors import EverdictWarning, InputError, SetupError
from tests.support.samples import ECHO, MATCH, metric
from tests.support.services import RUNTIMES, containers_of

REPO = {"kind": "repo", "source": {"files": {"src/sum.py": "def total(a, b): return a - b\n"}}}
FIX = "sed -i 's/a - b/a + b/' src/sum.py; echo new > 'né w.txt'; echo 'Took 3 steps'"
TEST = "python3 -B -c 'from src.sum import total; assert total(1, 2) == 3'"


@pytest.fixture(params=RUNTIMES)
def agent(request, folder):
    folder.configure(runtime=request.param)
    image = {"image": request.getfixturevalue("image")} if request.param == "docker" else {}

    def evaluate(command, cases, *judges, suite=None, **spec):
        folder.agent("", cases).configure(
            harnesses=[{"id": "agent", "kind": "command", "command": command, **image, **spec}]
        )
        return folder.suite(*judges, **(suite or {})).open().evaluate("s")

    yield evaluate
    assert not image or not containers_of(os.getpid())


@pytest.mark.parametrize("slot", ["{{task}}", '"{{task}}"'])
def test_the_task_stays_text(folder, agent, slot):
    tasks = ['it\'s "$(echo ran)" `echo ran` $HOME * {{model}} $& \\ ; echo ran', "two\nlines  né"]
    agent(
        f"printf '%s|%s|%s' {slot} {{{{model}}}} {{{{depth}}}}",
        [{"task": task} for task in tasks],
        model="m1",
        params={"depth": 3},
    )
    assert folder.rows("SELECT answer FROM runs ORDER BY case_id") == [(f"{task}|m1|3",) for task in tasks]


@pytest.mark.parametrize(
    ("command", "told"), [('sh -c "run {{task}}"', "quoted for you"), ("run {{tsak}}", "Did you mean 'task'")]
)
def test_a_command_that_could_misuse_the_task_is_refused(folder, command, told):
    with pytest.raises(InputError, match=told):
        folder.configure(harnesses=[{"id": "a", "kind": "command", "command": command}]).open()


def test_only_named_secrets_get_in_and_none_gets_out(folder, agent, monkeypatch):
    env = {"TOKEN": {"secretRef": "MY_SECRET"}, "MODE": "fast"}
    with pytest.raises(SetupError, match="MY_SECRET"):
        agent("env", [{"task": "t"}], env=env)
    monkeypatch.setenv("MY_SECRET", "hunter2-hunter2")
    monkeypatch.setenv("OTHER_SECRET", "unnamed")
    agent('env; cat "$EVERDICT_CASE_FILE"', [{"task": "t", "expected": "the-answer"}], env=env, network=False)
    [(answer,)] = folder.rows("SELECT answer FROM runs")
    shown = ("TOKEN=[MY_SECRET]", "MODE=fast", "EVERDICT_RUN_ID=", '"task":"t"')
    assert [text for text in shown if text not in answer] == []
    assert not any(text in answer for text in ("unnamed", "the-answer"))
    assert "hunter2" not in str(folder.rows("FROM stored.runs"))


@pytest.mark.slow
def test_a_repo_gives_a_diff_and_its_graders_run_in_the_box(folder, agent):
    script = "import json, sys; changed = json.load(open(sys.argv[1]))['snapshot']['changedFiles']\n"
    script += "print(json.dumps({'metric': 'files', 'value': len(changed)}))"
    reward = {
        "files": {"test.sh": f'{TEST} && echo \'{{"reward": 1, "style": 0.5}}\' > ../logs/reward.json'},
        "testsDir": "../tests",
        "rewardDir": "../logs",
    }
    graders = [
        {"id": "tests-pass", "config": {"cmd": TEST}},
        {"id": "command", "config": {"cmd": "cat sum.py; exit 1", "cwd": "work/src", "passPattern": r"a \+ b"}},
        {"id": "script-score", "config": {"cmd": "echo SCORE=0.1; echo SCORE=0.75"}},
        {"id": "script", "config": {"language": "python", "code": script}},
        {"id": "reward-file", "config": reward},
        {"id": "text-metric", "config": {"pattern": r"Took (\d+)", "metric": "took"}},
        {"id": "cost"},
    ]
    cases = [{"id": name, "task": name, "env": REPO, "graders": graders} for name in ("fix", "idle")]
    card = agent(f"[ {{{{task}}}} = idle ] || {{ {FIX}; }}", cases)
    assert dict(folder.rows("SELECT case_id, passed FROM verdicts")) == {"fix": True, "idle": False}
    assert dict(folder.rows("SELECT metric, value FROM scores WHERE case_id = 'fix'")) == {
        "tests_pass": 1,
        "command": 1,
        "score": 0.75,
        "files": 2,
        "tests_pass#2": 1,
        "reward:style": 0.5,
        "took": 3,
        "usd": None,
    }
    assert (metric(card, "took").unmeasured, metric(card, "usd").direction, card.pending) == (1, "lower_is_better", 0)
    snapshot = json.loads(folder.rows("SELECT snapshot FROM runs WHERE case_id = 'fix'")[0][0])
    assert (snapshot["changedFiles"], "+def total(a, b): return a + b" in snapshot["diff"]) == (
        ["né w.txt", "src/sum.py"],
        True,
    )


@pytest.mark.slow
def test_whose_fault_a_failure_is(folder, agent):
    cases = [{"id": name, "task": name} for name in ("exit 3", "sleep 600", "true")]
    cases += [{"id": "setup", "task": "true", "env": REPO | {"setup": ["echo broken >&2; false"]}}]
    cases[1]["timeoutSec"] = 1
    card = agent("eval {{task}}", cases)
    found = {case: (status, error) for case, status, error in folder.rows("SELECT case_id, status, error FROM runs")}
    assert [found[case["id"]][0] for case in cases] == ["failed", "failed", "completed", "infra_failed"]
    assert (
        "status 3" in found["exit 3"][1],
        "ran out of time" in found["sleep 600"][1],
        "broken" in found["setup"][1],
    ) == (True,) * 3
    assert card.verdict.failed == 2


@pytest.mark.slow
def test_set_up_lasts_and_runs_do_not_share_a_box(folder, agent):
    setup = ["(while :; do date >> beat; sleep 0.05; done) >/dev/null 2>&1 &", "echo ready >> ~/installed"]
    card = agent(
        "rm -f beat; sleep 0.5; test -s beat && cat ~/installed",
        [{"task": "t", "expected": "ready"}] * 3,
        MATCH,
        setup=setup,
    )
    assert card.verdict.passed == 3


def test_a_trace_file_is_read_and_a_bad_line_is_reported(folder, agent):
    lines = [
        {"t": 1, "kind": "tool_call", "id": "1", "name": "look"},
        {"t": 2, "kind": "llm_call", "model": "m", "cost": {"inputTokens": 5, "outputTokens": 2, "usd": 0.5}},
        {"kind": "mesage"},
        {"t": 3, "kind": "message", "role": "assistant", "text": "42"},
    ]
    case = {"task": "\n".join(map(json.dumps, lines)), "expected": "42", "env": REPO}
    card = agent("printf %s {{task}} > everdict-trace.json; echo chatter", [case], MATCH, trace={"kind": "file"})
    assert (card.verdict.passed, card.usage.harness.usd) == (1, 0.5)
    told = dict(folder.rows("SELECT kind, text FROM events"))
    assert ("entry 3, was left out" in told["error"], told["log"]) == (True, "chatter\n")
    assert folder.rows("SELECT snapshot->>'diff' FROM runs") == [("",)]


@pytest.mark.slow
def test_graders_that_need_no_box_work_with_any_harness(folder, provider):
    graders = {
        "match": {"id": "answer-match"},
        "inline": {"id": "judge", "config": {"rubric": "Is it kind?"}},
        "dom": {"id": "dom-contains", "config": {"text": "x"}},
        "boxed": {"id": "tests-pass", "config": {"cmd": "true"}},
    }
    cases = [{"id": name, "task": "a", "expected": "a", "graders": [grader]} for name, grader in graders.items()]
    folder.agent(ECHO, cases).suite(graderModel="m").open().evaluate("s")
    assert folder.rows("SELECT case_id, metric, v.passed FROM scores JOIN verdicts v USING (case_id) ORDER BY 1") == [
        ("boxed", "tests_pass", None),
        ("dom", "dom_contains", None),
        ("inline", "judge", True),
        ("match", "answer_match", True),
    ]


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"graders": [{"id": "tests-pass"}]}, "'cmd' is missing"),
        ({"graders": [{"id": "test-pass"}]}, "Did you mean 'tests-pass'"),
        ({"env": {"kind": "repo", "source": {"files": {"../x": ""}}}}, "must be a relative path"),
        ({"env": {"kind": "browser"}}, "can be imported and judged, but not made"),
    ],
)
def test_a_case_that_cannot_work_is_refused_before_anything_runs(folder, fields, told):
    folder.agent("", [{"task": "t", **fields}]).configure(
        harnesses=[{"id": "agent", "kind": "command", "command": "true"}]
    )
    with pytest.raises(InputError, match=told):
        folder.suite().open().evaluate("s")
    assert not folder.has_store


def test_an_everdict_bundle_loads_unchanged(folder):
    case = {
        "id": "c",
        "env": {"kind": "prompt"},
        "task": "t",
        "expected": "m2 fast",
        "graders": [{"id": "answer-match"}],
        "timeoutSec": 60,
        "tags": [],
    }
    template = {
        "kind": "command",
        "category": "cli-agent",
        "id": "cli",
        "version": "1",
        "command": "echo {{model}} $MODE$OLD",
        "model": "m1",
        "env": {"OLD": "x"},
    }
    instance = {
        "template": {"id": "cli", "version": "1"},
        "id": "cli",
        "version": "1.0.0",
        "pins": {"model": "m2"},
        "overrides": {"env": {"MODE": "fast"}, "unsetEnv": ["OLD"]},
    }
    bundle = {
        "id": "b",
        "version": "1",
        "datasets": [{"id": "d", "version": "1.0.0", "cases": [case], "producedBy": {"via": "spec", "id": "x"}}],
        "harnessTemplates": [template, {"kind": "service", "id": "topology", "version": "1"}],
        "harnesses": [instance],
    }
    folder.write("bundle.json", json.dumps(bundle))
    folder.configure(
        runtime="local", bundles=["bundle.json"], suites=[{"id": "s", "dataset": "d", "harnesses": ["cli@1.0.0"]}]
    )
    with pytest.warns(EverdictWarning, match="service harness 'topology' cannot be run"):
        assert folder.open().evaluate("s").verdict.passed == 1
