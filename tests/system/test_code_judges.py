import json
import os
import shutil
import textwrap
from pathlib import Path

import docker
import pytest

from everdict_dagster.records.base.errors import InputError
from tests.support.processes import wait_until
from tests.support.samples import ECHO, code_judge, metric, numbered_cases, outputs
from tests.support.services import RUNTIMES, containers_of

PRELUDE = """
import json, os, sys, time
case = json.load(open(sys.argv[1]))["case"]
def verdict(passed=True, detail=None):
    print(json.dumps({"graderId": "q", "metric": "judge", "value": int(passed), "pass": passed, "detail": detail}))
"""


def script(body):
    return PRELUDE + textwrap.dedent(body)


@pytest.fixture(params=RUNTIMES)
def where(request, folder):
    """The part of a judge's spec that the runtime needs."""
    folder.configure(runtime=request.param)
    return {"image": request.getfixturevalue("image")} if request.param == "docker" else {}


FAULTS = {
    "exit": ("verdict(); sys.exit(3)", "grader_error", "exited with status 3"),
    "raise": ("1 / 0", "grader_error", "ZeroDivisionError"),
    "hang": ("time.sleep(600)", "grader_timeout", "did not finish in 2 s"),
    "memory": ("x = [b'x' * 10**7 + os.urandom(1) for _ in range(10**4)]", "grader_error", "emory"),
    "flood": ("exec('while True: print(\"x\" * 9999)')", "grader_error", "printed more than 8 MiB"),
    "nan": ('print(\'{"metric": "judge", "value": NaN}\'); sys.exit()', "contract_violation", "finite number"),
    "silent": ("sys.exit()", "grader_error", "output is empty"),
    "kill-worker": ("os.kill(os.getppid(), 9); os.kill(os.getpid(), 9)", "grader_error", "killed"),
}


@pytest.mark.slow
def test_each_fault_costs_one_run_and_shows_its_reason_and_stderr(folder, where):
    faults = dict(FAULTS)
    if where:  # only a container limits processes
        faults["fork-bomb"] = ("exec('while True: os.fork()')", "grader_error", "The judge")
    body = f"""
        print("stderr of", case["id"], file=sys.stderr, flush=True)
        exec({ {name: fault[0] for name, fault in faults.items()}!r}.get(case["id"], ""))
        verdict()
    """
    rows = [{"id": name, "task": "t", "output": "o"} for name in faults] + outputs(20)
    card = folder.suite(code_judge(script(body), timeoutSec=2, memoryMb=200, **where)).imported(rows)

    assert (card.verdict.passed, card.verdict.failed, card.verdict.undecided) == (20, 0, len(faults))
    found = {row[0]: row[1:] for row in folder.rows("SELECT case_id, value, reason, detail FROM scores")}
    for name, (_, reason, told) in faults.items():
        assert found[name][0] is None
        assert found[name][1] == reason or name == "fork-bomb", name
        assert told in found[name][2], name
    for name in ("exit", "hang", "flood", "silent", "nan"):
        assert f"stderr of {name}" in found[name][2]
    assert not where or not containers_of(os.getpid())


def test_a_forked_judge_acts_as_python_would(folder, where):
    body = """
        import atexit, pickle, random, tempfile, threading
        class Mine: pass
        facts = {"name": __name__, "argv": sys.argv, "file": os.path.basename(__file__), "stdin": sys.stdin.read(),
                 "files": sorted(os.listdir()), "cwd": os.path.basename(os.getcwd()), "random": random.random(),
                 "pickles": type(pickle.loads(pickle.dumps(Mine()))) is Mine, "temp": os.listdir(tempfile.gettempdir())}
        tempfile.mkstemp(); open("litter", "w")
        threading.Thread(target=lambda: (time.sleep(0.05), facts.update(joined=True))).start()
        atexit.register(lambda: verdict(True, facts))
    """
    folder.suite(code_judge(script(body), **where)).imported(outputs(6))
    facts = [json.loads(detail) for (detail,) in folder.rows("SELECT detail FROM scores")]
    assert len({fact.pop("random") for fact in facts}) == 6
    expected = {"name": "__main__", "argv": ["judge.py", "judge-context.json"], "file": "judge.py", "stdin": ""}
    expected |= {
        "files": ["judge-context.json", "judge.py"],
        "cwd": "work",
        "pickles": True,
        "temp": [],
        "joined": True,
    }
    assert facts == [expected] * 6


def test_a_node_judge_is_an_es_module_and_reads_argv_2(folder, where):
    if not where and not shutil.which("node"):
        pytest.skip("node is not installed")
    folder.write(
        "judge.mjs",
        """
        import { readFile } from "node:fs/promises";
        const { trace } = JSON.parse(await readFile(process.argv[2], "utf8"));
        console.log("[debug]", { events: trace.length });
        console.log(JSON.stringify([{ graderId: "x", metric: "judge", value: 1, pass: true },
                                    { graderId: "x", metric: "judge:length", value: trace.at(-1).text.length }]));
        """,
    )
    judge = {"id": "q", "kind": "code", "language": "node", "path": "judge.mjs", **where}
    card = folder.suite(judge).imported([{"task": "t", "output": "né😀"}])
    assert (card.verdict.passed, metric(card, "judge:q:length").mean) == (1, 4)


def test_a_judge_sees_no_secret_of_the_host(folder, where, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    folder.suite(code_judge(script("verdict(True, dict(os.environ))"), **where)).imported(outputs(1))
    [(seen,)] = folder.rows("SELECT detail FROM scores")
    assert "TMPDIR" in seen
    assert "sk-very-secret" not in seen


def test_the_container_is_locked_down_and_nothing_survives_a_case(folder, image):
    body = """
        import subprocess
        def refused(action):
            try: action()
            except OSError: return True
        facts = {"user": os.getuid(),
                 "interfaces": [line.split(":")[0].strip() for line in open("/proc/net/route")][1:],
                 "capabilities": [line.split()[1] for line in open("/proc/self/status") if "CapEff" in line],
                 "read_only": refused(lambda: open("/var/tmp/x", "w")),
                 "stream_hidden": refused(lambda: os.listdir("/proc/1/fd")),
                 "processes": sum(name.isdigit() for name in os.listdir("/proc")),
                 "litter": os.path.exists("/tmp/litter") or os.path.exists("/dev/shm/litter")}
        open("/tmp/litter", "w"); open("/dev/shm/litter", "w")
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        if case["id"] == "c2":
            os.makedirs("/tmp/locked/inside"); os.chmod("/tmp/locked", 0)
        verdict(not os.path.exists("/tmp/locked") or case["id"] == "c2", facts)
    """
    card = folder.suite(code_judge(script(body), image=image), concurrency=1).imported(outputs(5))
    expected = {"user": 65534, "interfaces": [], "capabilities": ["0" * 16], "read_only": True}
    expected |= {"stream_hidden": True, "processes": 3, "litter": False}  # the worker, the forker and itself
    assert [json.loads(detail) for (detail,) in folder.rows("SELECT detail FROM scores")] == [expected] * 5
    assert card.verdict.passed == 5


@pytest.mark.slow
def test_forks_of_one_script_share_no_state_and_a_stopped_forker_costs_one_run(folder, image):
    body = """
        seen = [hasattr(json, "mark"), "MARK" in os.environ, "mark" in globals(), os.listdir("/tmp"), os.umask(0o77),
                sorted(os.listdir()), os.listdir(os.environ["HOME"]), sorted(os.listdir("/proc/self/fd"))]
        json.mark = os.environ["MARK"] = mark = "1"
        for place in (".", "..", "/tmp", os.environ["HOME"]): open(place + "/mark", "w")
        if case["id"] == "c2": os.kill(os.getppid(), 19)
        verdict(True, seen)
    """
    folder.suite(code_judge(script(body), image=image, timeoutSec=0.5), concurrency=1).imported(outputs(6))
    assert folder.rows("SELECT case_id, reason FROM scores WHERE value IS NULL") == [("c2", "grader_timeout")]
    fresh = [False, False, False, ["case"], 0o22, ["judge-context.json", "judge.py"], [], ["0", "1", "2", "3"]]
    assert [json.loads(seen) for (seen,) in folder.rows("SELECT detail FROM scores WHERE value = 1")] == [fresh] * 5


@pytest.mark.slow
def test_a_failure_is_retried_now_and_on_the_next_run_and_its_history_stays(folder):
    flag = folder.path / "mended"
    folder.configure(runtime="local").suite(code_judge(script(f"open({str(flag)!r}); verdict()")))
    assert folder.imported(outputs(1)).pending == 1
    flag.touch()
    assert folder.imported(outputs(1)).verdict.passed == folder.imported(outputs(1)).verdict.passed == 1
    assert folder.rows("SELECT status FROM scores") == [("measured",)]
    assert folder.rows("SELECT list(status ORDER BY created_at) FROM score_history") == [
        (["unmeasured"] * 2 + ["measured"],)
    ]


def test_without_an_engine_it_says_so_before_any_agent_runs(folder):
    folder.agent("raise SystemExit('the agent was loaded')", numbered_cases(1)).suite(code_judge(script("verdict()")))
    told = folder.cli("eval", "s", status=2, env={"DOCKER_HOST": f"unix://{folder.path}/no.sock"}).err
    assert "start Docker" in told
    assert "--runtime local" in told
    assert not folder.has_store


@pytest.mark.parametrize("runtime", ["local", "elsewhere"])
def test_a_spec_cannot_choose_the_local_runtime_or_an_unknown_one(folder, runtime):
    marker = folder.path / "ran"
    with pytest.raises(InputError, match=f"no runtime that a spec may choose named '{runtime}'"):
        folder.suite(code_judge(f"open({str(marker)!r}, 'w')", runtime=runtime)).imported(outputs(1))
    assert not marker.exists()


def test_no_container_outlives_a_killed_host(folder, image):
    folder.agent(ECHO, numbered_cases(4)).suite(code_judge("import time; time.sleep(600)", image=image), concurrency=2)
    process = folder.start("eval", "s")
    wait_until(lambda: [container["State"] for container in containers_of(process.pid)] == ["running"] * 2)
    process.kill()
    process.communicate()
    assert wait_until(lambda: not containers_of(process.pid))


def test_a_baked_image_serves_an_entrypoint(folder, image):
    client, base = docker.from_env(), f"everdict-test-base:{os.getpid()}"
    folder.write("image/Dockerfile", f"FROM {image}\nCOPY judge.py helper.py /opt/judge/")
    folder.write("image/helper.py", "PASSES = True")
    folder.write("image/judge.py", script("import helper; verdict(helper.PASSES)"))
    client.images.build(path=str(folder.path / "image"), tag=base, rm=True)
    try:
        assert folder.json("image", "bake", "--base", base, "--tag", f"{base}-baked") == {"image": f"{base}-baked"}
        judge = {
            "id": "q",
            "kind": "code",
            "language": "python",
            "entrypoint": "/opt/judge/judge.py",
            "image": f"{base}-baked",
        }
        assert folder.suite(judge).imported(outputs(2)).verdict.passed == 2
    finally:
        client.images.remove(f"{base}-baked", force=True)
        client.images.remove(base, force=True)


def test_the_local_runtime_leaves_no_process_or_folder(folder):
    body = "import subprocess; verdict(True, [subprocess.Popen(['sleep', '600']).pid, os.getcwd()])"
    folder.configure(runtime="local").suite(code_judge(script(body))).imported(outputs(1))
    pid, work = json.loads(folder.rows("SELECT detail FROM scores")[0][0])
    stat = Path(f"/proc/{pid}/stat")
    assert wait_until(lambda: not stat.exists() or " Z " in stat.read_text())
    assert not Path(work).parent.parent.exists()
