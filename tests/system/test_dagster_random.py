"""Random steps under a real daemon. After each, Dagster comes to show what the store holds, and nothing is paid twice.

EVERDICT_TEST_SEED and EVERDICT_TEST_STEPS choose another walk. Each round of steps has every kind once.
"""

import os
import random
import time

import pytest

from tests.support.dagster_dev import DagsterDev
from tests.support.processes import wait_until
from tests.support.samples import code_judge, numbered_cases

DEFINITIONS = """
    from everdict_dagster import build_definitions, load_project
    from everdict_dagster.dagster_defs import sensors

    sensors.TICK_SECONDS = 1
    defs = build_definitions(load_project(), standalone=True)
"""
AGENT = """
    import os, time
    EDIT = {edit}
    def answer(case):
        while int(case.task) > 2 and os.path.exists("{till}/hold"):
            open("{till}/held", "w").close()
            time.sleep(0.1)
        with open("{till}/agent", "a") as calls:
            calls.write("x")
        return "no" if EDIT % 2 and int(case.task) else case.task
"""
JUDGE = """
    import json, sys
    with open("{till}/judge", "a") as calls:
        calls.write("x")
    good = json.load(open(sys.argv[1]))["output"] not in ("no", "{refused}")
    print(json.dumps(dict([("metric", "judge"), ("value", int(good)), ("pass", good)])))
"""
RUNNING, JUDGING = ["s/runs", "s/traces"], ["s/scores/q", "s/scorecard"]
SELECTIONS = [RUNNING + JUDGING, RUNNING, JUDGING, JUDGING[:1], JUDGING[1:], RUNNING + JUDGING[1:]]
GREEN = ("pass", "no_baseline")


class Walk:
    """A user, with a till at which the agent and the judge note each call."""

    def __init__(self, folder, till, dev, seed):
        self.folder, self.till, self.dev, self.random = folder, till, dev, random.Random(seed)
        self.edits, self.cases, self.version, self.evaluated = 0, 8, 1, 0
        self.runs, self.scores = set(), set()
        folder.write("definitions.py", DEFINITIONS)
        folder.agent(AGENT.format(edit=0, till=till), numbered_cases(self.cases))
        self._write_judge()

    def _write_judge(self):
        judge = code_judge(JUDGE.format(till=self.till, refused=self.version - 2), version=f"{self.version}.0.0")
        self.folder.suite(judge, gate={}, trials=1)

    def _keys(self):
        return self.dev.assets()["s/scorecard"]["partitionKeys"]

    def _current_key(self):
        return self.folder.open().steps("s").current_keys()[0]

    def materialize(self):
        self.dev.materialize(self.random.choice(SELECTIONS), self.random.choice(self._keys()))

    def materialize_the_newest(self):
        self.dev.materialize(RUNNING + JUDGING, self._current_key())

    def backfill(self):
        keys = self._keys()
        self.dev.backfill(self.random.choice(SELECTIONS), self.random.sample(keys, self.random.randint(2, len(keys))))

    def edit_agent(self):
        self.edits += 1
        self.folder.write("agent.py", AGENT.format(edit=self.edits, till=self.till))

    def edit_dataset(self):
        self.cases += 1
        self.folder.write("cases.jsonl", numbered_cases(self.cases))

    def bump_judge(self):
        self.version += 1
        self._write_judge()
        self.dev.reload()

    def cancel(self):
        self.edit_agent()  # so that there is work to cancel
        key = self._current_key()
        wait_until(lambda: key in self._keys() and not self.dev.unfinished(), 120)
        (self.till / "hold").touch()
        self.dev.materialize(RUNNING + JUDGING, key)
        [run] = self.dev.unfinished()
        wait_until((self.till / "held").exists, 120)
        self.dev.cancel(run)
        wait_until(lambda: run not in self.dev.unfinished(), 120)
        for name in ("hold", "held"):
            (self.till / name).unlink()

    def evaluate_by_cli(self):
        self.evaluated += 1
        process = self.folder.start("eval", "s", "--name", f"cli-{self.evaluated}")
        _, errors = process.communicate(timeout=120)
        assert process.returncode in (0, 1), errors

    def prune(self):
        self.folder.cli("prune", "--keep", self.random.randint(1, 2))

    def restart(self):
        self.dev.process.terminate()
        self.dev.process.wait(60)
        self.dev.close()
        self.dev.start()

    def stored(self):
        cards = self.folder.rows("SELECT evaluation, decision, passed, pass_rate FROM scorecards WHERE latest")
        project = self.folder.open()
        names, finished = project.steps("s").evaluation_names(), {name for name, *_ in cards}
        newest = {card.evaluation: card for card in project.steps("s").own_scorecards(finished)}
        red = {name for name, decision, *_ in cards if decision not in GREEN}
        versions = {judge.version for card in newest.values() for judge in card.judges if judge.id == "q"}
        return {
            "keys": {*names, self._current_key()} - project.steps("s").cannot_run(names).keys(),
            "scorecards": finished,
            "finished, yet not green": set(),
            "gate passed": finished - red,
            "gate failed": red,
            "under way": [],
            "latest_gate": "FAILED" if list(newest)[-1] in red else "SUCCEEDED",
            "scored_by_current_judges": "SUCCEEDED" if versions == {f"{self.version}.0.0"} else "FAILED",
            "figures": {name: (decision, passed, rate) for name, decision, passed, rate in cards},
        }

    def shown(self, finished):
        under_way, assets = self.dev.unfinished(), self.dev.assets()
        scorecard = assets["s/scorecard"]
        statuses = {asset: assets[asset]["assetPartitionStatuses"] for asset in RUNNING + JUDGING}
        checks = {check["name"]: check for check in scorecard["assetChecksOrError"]["checks"]}
        gate = checks.pop("gate")["partitionStatuses"]
        return {
            "keys": set(scorecard["partitionKeys"]),
            "scorecards": set(statuses["s/scorecard"]["materializedPartitions"]),
            "finished, yet not green": {
                (asset, key) for asset, one in statuses.items() for key in finished - {*one["materializedPartitions"]}
            },
            "gate passed": set(gate["succeededPartitions"]),
            "gate failed": set(gate["failedPartitions"]),
            "under way": under_way + gate["inProgressPartitions"] + statuses["s/scorecard"]["materializingPartitions"],
            **{name: (one["executionForLatestMaterialization"] or {}).get("status") for name, one in checks.items()},
            "figures": {
                key: tuple(map(figures.get, ("decision", "passed", "pass_rate")))
                for key, figures in self.dev.figures(scorecard["partitionKeys"]).items()
            },
        }

    def settle(self):
        wait_until(lambda: time.sleep(0.5) or not self.dev.unfinished(), 300)
        stored, deadline = self.stored(), time.monotonic() + 90
        while (shown := self.shown(stored["scorecards"])) != stored and time.monotonic() < deadline:
            time.sleep(1)
        assert shown == stored
        self.runs.update(self.folder.rows("SELECT evaluation, case_id FROM runs"))
        self.scores.update(
            self.folder.rows("SELECT evaluation, run_id, judge_version FROM score_history WHERE metric = 'judge:q'")
        )
        assert 0 < len((self.till / "agent").read_text()) <= len(self.runs)
        assert 0 < len((self.till / "judge").read_text()) <= len(self.scores)


KINDS = [
    Walk.materialize,
    Walk.materialize_the_newest,
    Walk.backfill,
    Walk.edit_agent,
    Walk.edit_dataset,
    Walk.bump_judge,
    Walk.cancel,
    Walk.evaluate_by_cli,
    Walk.prune,
    Walk.restart,
]


@pytest.mark.slow
def test_after_every_step_dagster_shows_what_the_store_holds(folder, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EVERDICT_RUNTIME", "local")
    seed, count = (
        int(os.environ.get("EVERDICT_TEST_SEED", "76")),
        int(os.environ.get("EVERDICT_TEST_STEPS", len(KINDS))),
    )
    with DagsterDev(folder) as dev:
        walk = Walk(folder, tmp_path_factory.mktemp("till"), dev, seed)
        steps = [step for _ in range(0, count, len(KINDS)) for step in walk.random.sample(KINDS, len(KINDS))]
        for step in (Walk.evaluate_by_cli, Walk.edit_agent, Walk.evaluate_by_cli):  # one green, one red
            step(walk)
        dev.start()
        walk.settle()
        for step in steps[:count]:
            print(f"{time.strftime('%X')} step: {step.__name__}", flush=True)
            step(walk)
            walk.settle()
