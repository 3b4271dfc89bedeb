"""One evaluation on two Celery workers, with Redis, PostgreSQL and an S3 store."""

import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack

import dagster as dg
import pytest
import yaml

from tests.support.processes import running, wait_until
from tests.support.samples import MATCH, numbered_cases
from tests.support.services import minio, postgres, redis, use_s3

CASES, REDELIVERY_SECONDS = 240, 20

AGENT = """
    import os, time
    def answer(case):
        if "ALONE" not in os.environ:
            while not os.path.exists("go"):  # until both workers hold a shard
                open(f"waiting-{os.getpgid(os.getppid())}", "w").close()
                time.sleep(0.05)
            time.sleep(0.05)
            with open("calls.log", "a") as log:
                log.write(f"{case.id} {os.getpgid(os.getppid())}\\n")
        return case.task if int(case.task) % 3 else "wrong"
"""

DEFINITIONS = """
    from dagster_celery import celery_executor
    from everdict_dagster import build_definitions, load_project

    executor = celery_executor.configured({{"broker": "{0}", "backend": "{0}"}})
    defs = build_definitions(load_project("."), executor=executor)
"""

WORKER_SETTINGS = """
    broker_url = result_backend = "{0}"
    task_acks_late = task_reject_on_worker_lost = True
    worker_prefetch_multiplier = 1
    broker_transport_options = {{"visibility_timeout": {1}}}
"""


@pytest.mark.service
def test_a_killed_workers_shard_is_finished_by_another(folder, monkeypatch):
    folder.agent(AGENT, numbered_cases(CASES)).suite(MATCH, shards=2, concurrency=1)
    alone = folder.json("eval", "s", "--name", "e", env={"ALONE": "1"})
    calls = folder.write("calls.log", "")
    with ExitStack() as stack:
        use_s3(monkeypatch, stack.enter_context(minio())).mkdir("evals")
        folder.configure(store="s3://evals")
        broker, database = stack.enter_context(redis()), stack.enter_context(postgres())
        storage = {"storage": {"postgres": {"postgres_url": database}}, "telemetry": {"enabled": False}}
        monkeypatch.setenv("DAGSTER_HOME", str(folder.write("home/dagster.yaml", yaml.safe_dump(storage)).parent))
        folder.write("definitions.py", DEFINITIONS.format(broker))
        folder.write("dagster_celery_config.py", WORKER_SETTINGS.format(broker, REDELIVERY_SECONDS))
        instance = stack.enter_context(dg.DagsterInstance.get())
        instance.add_dynamic_partitions("s_evaluations", ["e"])

        def start(*arguments):
            return stack.enter_context(running(sys.executable, "-m", *arguments, cwd=folder.path))

        def worker(name):
            return start("celery", "-A", "dagster_celery.app", "worker", "-n", name, "-c", 1, "--without-mingle")

        victim, survivor = worker("victim"), worker("survivor")
        tags = json.dumps({"dagster/partition": "e"})
        job = start("dagster", "job", "execute", "-f", "definitions.py", "-j", "s_evaluate", "--tags", tags)
        wait_until(lambda: len(list(folder.path.glob("waiting-*"))) == 2, 180)
        folder.write("go", "")
        overdue = time.monotonic() + REDELIVERY_SECONDS
        wait_until(lambda: calls.read_text().count(f" {victim.pid}\n") >= 60)
        os.killpg(victim.pid, signal.SIGKILL)

        # Celery looks for overdue steps when a worker starts, and otherwise only every 100 seconds.
        wait_until(lambda: calls.read_text().count(f" {survivor.pid}\n") >= CASES // 2 and time.monotonic() > overdue)
        worker("replacement")
        assert job.wait(300) == 0

        [run] = instance.get_runs()
        started = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_START)
        assert run.is_success
        assert sorted(Counter(event.step_key for event in started).values())[-2:] == [1, 2]
        spread = folder.json("scorecard", "s", "e")
        assert folder.rows("SELECT (SELECT count(*) FROM stored.runs), count(*) FROM score_history") == [(CASES, CASES)]

    for part in ("cases", "runs", "verdict", "metrics", "trials", "usage"):
        assert spread[part] == alone[part]
    # At most 20 calls fit in a second, however slow the machine.
    assert CASES <= calls.read_text().count("\n") <= CASES + 20
