"""A project folder, and the `everdict` command run in it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import yaml

from everdict_dagster import load_project
from tests.support.commands import Finished, run_in_process

ROOT = Path(__file__).parents[2]
EVERDICT = str(Path(sys.executable).with_name("everdict"))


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
        """As `everdict sql` reads them, with only the views that the query needs."""
        with self.open()._context.store.connect(query=query) as connection:
            return connection.execute(query).fetchall()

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
        """The command, in this process."""
        return run_in_process(list(map(str, arguments)), self.path, env or {}).checked(status)

    def cli_process(self, *arguments, status=0, env=None):
        """The command, in a process of its own, for what a process has only once or leaves behind."""
        process = self.start(*arguments, env=env)
        out, err = process.communicate(timeout=300)
        return Finished(process.returncode, out, err, process.pid).checked(status)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).out)

    @property
    def has_store(self):
        return (self.path / ".everdict").exists()


def copy_example(path):
    for name in ("datasets", "judge_code", "example_agent"):
        shutil.copytree(ROOT / name, path / name)
    for name in ("everdict.yaml", "workspace.yaml", "pyproject.toml"):
        shutil.copy(ROOT / name, path)
    (path / "home").mkdir()
    (path / "home/dagster.yaml").write_text("telemetry: {enabled: false}\nnux: {enabled: false}")
    return Folder(path)


def assert_every_row_once(folder, count):
    assert folder.rows("SELECT count(*), count(DISTINCT case_id) FROM runs") == [(count, count)]
    assert folder.rows("SELECT count(*), count(*) FILTER (passed) FROM score_history") == [(count, count)]
    assert folder.rows("SELECT passed FROM scorecards WHERE latest") == [(count,)]
