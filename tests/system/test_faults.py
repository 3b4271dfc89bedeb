"""Each fault ends in a clear message and a store that opens, and the same command then completes the work."""

import json
import os
import random
import resource
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from tests.support.dagster_runs import materialize
from tests.support.folder import EVERDICT, assert_every_row_once
from tests.support.processes import running, wait_until
from tests.support.samples import ECHO, MATCH, SLOW_AGENT, code_judge, numbered_cases
from tests.support.services import absent, containers_of, succeeds

EVAL = ("eval", "s", "--name", "e")
IMPORT = ("import", "s", "answers.jsonl", "--name", "e")
SLOW_JUDGE = 'import time; time.sleep(0.1); print(\'{"metric": "judge", "value": 1, "pass": true}\')'

DYING = """
import itertools, os, signal, sys
from everdict_dagster.cli import main

fatal, steps = int(sys.argv.pop(1)), itertools.count()

def watch(event, arguments):
    if event in ("os.link", "os.remove") and ".everdict" in str(arguments[0]) and next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
main()
"""


def answered(count):
    return [case | {"output": case["task"]} for case in numbered_cases(count)]


def judging_has_begun(folder):
    return wait_until(lambda: list(folder.path.glob(".everdict/default/scores/**/*.parquet")))


@pytest.mark.parametrize("command", [EVAL, IMPORT], ids=["eval", "import"])
@pytest.mark.slow
def test_kills_just_before_and_after_random_writes(folder, command):
    folder.agent(SLOW_AGENT, numbered_cases(120)).suite(MATCH, concurrency=2).write("answers.jsonl", answered(120))
    chance, kills = random.Random(os.environ.get("EVERDICT_TEST_SEED", "0") + command[0]), 0
    while kills < 30:
        dying = [sys.executable, "-c", DYING, str(chance.randrange(1, 6 + 2 * kills)), *command]
        ended = subprocess.run(dying, cwd=folder.path, capture_output=True, text=True)
        if ended.returncode != -signal.SIGKILL:
            break
        kills += 1
        assert folder.rows("SELECT count(*) FROM runs")[0][0] <= 120
    assert (ended.returncode, kills > 1) == (0, True), ended.stderr
    assert_every_row_once(folder, 120)


@contextmanager
def small_disk(path):
    path.mkdir()
    if not succeeds("mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", path):
        pytest.skip("mounting a tmpfs is not allowed here; the limit on file size covers the same path")
    try:
        yield
    finally:
        succeeds("umount", "--lazy", path)


def noisy(folder):
    agent = "import random\ndef answer(case): return case.task + ' ' + random.randbytes(2000).hex()"
    judge = {"id": "q", "kind": "builtin", "grader": "regex", "config": {"pattern": "."}}
    return folder.agent(agent, numbered_cases(200)).suite(judge)


@pytest.mark.slow
def test_a_full_disk_stops_the_work_resumably(folder):
    with small_disk(store := noisy(folder).path / ".everdict"):
        assert "No space left on device. Make room" in folder.cli(*EVAL, status=3).err
        assert folder.open().evaluations()[0].status == "unfinished"
        assert not list(store.rglob("*.tmp"))
        assert succeeds("mount", "-o", "remount,size=20m", store)
        folder.cli(*EVAL)
        assert_every_row_once(folder, 200)


@pytest.mark.slow
def test_a_limit_on_file_size_stops_an_import_resumably(folder):
    chance = random.Random(0)
    noisy(folder).write("answers.jsonl", [row | {"output": chance.randbytes(2000).hex()} for row in answered(200)])
    ended = subprocess.run(
        [EVERDICT, *IMPORT],
        cwd=folder.path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (ended.returncode, "File too large. Make room" in ended.stderr) == (3, True), ended.stderr
    assert folder.rows("FROM runs") == []
    folder.cli(*IMPORT)
    assert_every_row_once(folder, 200)


@contextmanager
def engine_proxy():
    """A way to the Docker engine, which is cut, with all its connections, when the block ends."""
    engine = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    if not engine.startswith("unix://"):
        absent("the Docker engine is not on a Unix socket")
    ends = []

    def carry(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as upstream:
                upstream.connect(engine.removeprefix("unix://"))
                threading.Thread(target=carry, args=(upstream, self.request), daemon=True).start()
                carry(self.request, upstream)

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads = True

        def process_request(self, request, address):
            ends.append(request)
            super().process_request(request, address)

    with tempfile.TemporaryDirectory() as private:
        with Server(f"{private}/docker.sock", Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield {"DOCKER_HOST": f"unix://{server.server_address}"}
            server.shutdown()
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def test_losing_the_engine_stops_the_judging_and_blames_no_run(folder, image):
    folder.suite(code_judge(SLOW_JUDGE, image=image), concurrency=2).write("answers.jsonl", answered(60))
    with engine_proxy() as env:
        process = folder.start(*IMPORT, env=env)
        judging_has_begun(folder)
    assert process.communicate()[1].startswith("The Docker engine stopped answering")
    assert process.returncode == 3
    assert folder.rows("SELECT DISTINCT status FROM score_history") == [("measured",)]
    again = folder.cli_process(*IMPORT)
    assert_every_row_once(folder, 60)
    assert containers_of(process.pid) == containers_of(again.pid) == []


def test_losing_the_engine_stops_the_agent_and_fails_no_run(folder, image):
    harness = {"id": "agent", "version": "1.0.0", "kind": "command", "image": image, "command": "echo {{task}}"}
    folder.agent(ECHO, numbered_cases(8)).configure(harnesses=[harness]).suite(MATCH, concurrency=2)
    with engine_proxy() as env:
        process = folder.start(*EVAL, env=env)
        wait_until(lambda: list(folder.path.glob(".everdict/default/runs/**/*.parquet")))
    assert "The Docker engine stopped answering" in process.communicate()[1]
    assert process.returncode == 3
    assert folder.rows("SELECT DISTINCT status FROM stored.runs") == [("completed",)]
    again = folder.cli_process(*EVAL)
    assert_every_row_once(folder, 8)
    assert containers_of(process.pid) == containers_of(again.pid) == []


def test_a_cancelled_dagster_run_keeps_its_work_and_leaves_no_container(folder, image, monkeypatch):
    folder.agent(ECHO, numbered_cases(60)).suite(code_judge(SLOW_JUDGE, image=image), concurrency=2)
    monkeypatch.setenv("DAGSTER_HOME", str(folder.write("home/dagster.yaml", "telemetry: {enabled: false}").parent))
    folder.write("definitions.py", "import everdict_dagster as e\ndefs = e.build_definitions(e.load_project('.'))")
    tags = json.dumps({"dagster/partition": "e"})
    command = (sys.executable, "-m", "dagster", "job", "execute", "-f", "definitions.py", "-j", "s_evaluate")
    with dg.DagsterInstance.get() as instance:
        instance.add_dynamic_partitions("s_evaluations", ["e"])
        with running(*command, "--tags", tags, cwd=folder.path) as process:
            judging_has_begun(folder)
            [run] = instance.get_runs()
            instance.report_run_canceling(run)  # the two things that a run launcher does on Terminate
            process.send_signal(signal.SIGINT)
            process.wait(60)
        assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.CANCELED
        assert containers_of(process.pid) == []
        assert 0 < folder.rows("SELECT count(*) FROM scores")[0][0] < 60
        assert materialize(build_definitions(folder.open()), instance, "e").success
    assert_every_row_once(folder, 60)
