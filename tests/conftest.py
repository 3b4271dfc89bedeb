import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import pytest
import yaml
from hypothesis import settings
from provider import KEY, Provider

from everdict_dagster import load_project

ROOT = Path(__file__).parent.parent
EVERDICT = str(Path(sys.executable).with_name("everdict"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def absent(reason):
    """In CI every real part must be there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("EVERDICT_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        absent("the public test data is not beside the checkout; set EVERDICT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def image():
    """An image with python3, node and both model SDKs, on a running engine."""
    if not (name := os.environ.get("EVERDICT_TEST_IMAGE")):
        absent("set EVERDICT_TEST_IMAGE to an image made by `everdict image bake`")
    return name


def containers_of(pid):
    found = docker.from_env().api.containers(all=True, filters={"label": "everdict.owner"})
    return [container for container in found if container["Labels"]["everdict.owner"].endswith(f":{pid}")]


class Folder:
    """A user's project folder."""

    def __init__(self, path):
        self.path = path
        self.config = {}

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return file

    def configure(self, **config):
        self.config |= config
        self.write("everdict.yaml", yaml.safe_dump(self.config, sort_keys=False).encode())
        return self

    def suite(self, *judges, **settings):
        """The suite `s`, scored by these judges."""
        specs = [{"version": "1.0.0", **judge} for judge in judges]
        agent = {"dataset": "d", "harnesses": ["agent"]} if "harnesses" in self.config else {}
        ids = list(dict.fromkeys(spec["id"] for spec in specs))
        return self.configure(judges=specs, suites=[{"id": "s", "judges": ids, **agent, **settings}])

    def agent(self, source, cases, **spec):
        self.write("agent.py", source)
        self.write("cases.jsonl", cases)
        harness = {"id": "agent", "version": "1.0.0", "kind": "python", "entrypoint": "agent:answer", **spec}
        return self.configure(datasets=[{"id": "d", "path": "cases.jsonl"}], harnesses=[harness])

    def open(self, **options):
        return load_project(self.path, **options)

    def imported(self, rows, name="e", **options):
        return self.open().import_runs("s", self.write(f"{name}.jsonl", rows), name=name, **options)

    def rows(self, query):
        return self.open().connect().execute(query).fetchall()

    def start(self, *arguments, env=None):
        return subprocess.Popen(
            [EVERDICT, *map(str, arguments)],
            cwd=self.path,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def cli(self, *arguments, status=0, env=None):
        process = self.start(*arguments, env=env)
        process.out, process.err = process.communicate(timeout=300)
        assert process.returncode == status, process.out + process.err
        assert "Traceback" not in process.err
        return process

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).out)

    @property
    def has_store(self):
        return (self.path / ".everdict").exists()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("EVERDICT_RUNTIME", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Folder(tmp_path)


def builtin(grader, id=None, **config):  # noqa: A002
    return {"id": id or grader, "kind": "builtin", "grader": grader, "config": config}


def code_judge(source, id="q", **spec):  # noqa: A002
    return {"id": id, "kind": "code", "language": "python", "code": textwrap.dedent(source), **spec}


def numbered_cases(count):
    return [{"id": f"c{n}", "task": str(n), "expected": str(n)} for n in range(count)]


def metric(card, name):
    return next(found for found in card.metrics if found.metric == name)


MATCH = builtin("answer-match", "match", mode="exact")
ECHO = "def answer(case): return case.task"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        return bool(urllib.request.urlopen(url, timeout=5))
    except OSError:
        return False


@contextmanager
def running(*command, **options):
    """A server in a process group of its own, which ends with the block."""
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def page():
    """Headless Chromium, which can reach only this machine."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        absent("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        opened = browser.new_page(viewport={"width": 1440, "height": 900})
        opened.set_default_timeout(40_000)
        yield opened
        screenshot(opened, "last")
        browser.close()


def screenshot(page, name):
    if target := os.environ.get("EVERDICT_TEST_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(target, f"{name}.png"))


@pytest.fixture
def provider(folder, monkeypatch):
    """A mock provider, bound in the project as the model `m`."""
    monkeypatch.setenv("TEST_KEY", KEY)
    monkeypatch.setattr("everdict_dagster.providers.model.FIRST_WAIT_SECONDS", 0.005)
    with Provider() as server:
        folder.configure(models=[server.binding()])
        yield server
        server.shutdown()


def model_judge(**spec):
    return {"id": "q", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it helpful?", **spec}


def outputs(count):
    return [{"id": f"c{n}", "task": f"task {n}", "output": f"answer {n}"} for n in range(count)]


@pytest.fixture
def instance():
    import dagster

    with dagster.instance_for_test() as made:
        yield made
