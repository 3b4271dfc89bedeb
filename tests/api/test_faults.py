"""Each fault ends in a clear message and a store that opens, and the same command then completes the work."""

import random
import re
import shutil
from itertools import chain

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store.files import Files
from tests.support.dagster_runs import materialize
from tests.support.folder import assert_every_row_once
from tests.support.samples import ECHO, MATCH, numbered_cases


@pytest.mark.slow
def test_a_retry_policy_repeats_a_failed_write_but_not_wrong_input(folder, instance, monkeypatch):
    failures, create = [OSError(5, "Input/output error")], Files._create

    def flaky(files, location, content):
        if "/scorecards/" in location and failures:
            raise failures.pop()
        create(files, location, content)

    monkeypatch.setattr(Files, "_create", flaky)
    project = folder.agent(ECHO, numbered_cases(3)).suite(MATCH).open()
    definitions = build_definitions(project, retry_policy=dg.RetryPolicy(max_retries=2))
    results = [materialize(definitions, instance, key, raise_on_error=False) for key in ("e", "../x")]
    retries = [sum(event.is_step_up_for_retry for event in result.all_events) for result in results]
    assert ([result.success for result in results], retries) == ([True, False], [1, 0])
    assert_every_row_once(folder, 3)


@pytest.mark.slow
def test_a_damaged_file_of_any_kind_is_named(folder):
    project = folder.agent(ECHO, numbered_cases(5)).suite(MATCH).open()
    project.evaluate("s", name="e")
    for _ in range(32):
        project.promote_baseline("s", "e")
    project.judgments.import_sheet("s", folder.write("sheet.csv", "evaluation,case_id,verdict\ne,c1,yes"))
    store = folder.path / ".everdict/default"
    in_snapshots = [store / log / "s/commits" for log in ("baselines", "work")]
    files = sorted(file for file in store.rglob("*.parquet") if file.parent not in in_snapshots)
    assert {"runs", "scores", "commits", "snapshots", "datasets", "judged_runs"} <= {*chain(*(f.parts for f in files))}

    def read_all():
        project = folder.open()
        project.connect().close()
        project.evaluate("s", name="e")
        project.judged_sets.build("gold", suite="s")

    chance = random.Random(0)
    for file in files:
        whole = file.read_bytes()
        flips = [chance.randrange(len(whole)) for _ in range(4)] + [len(whole) - 5, len(whole) - 8]
        flipped = [whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :] for at in flips]
        for damaged in (b"", whole[: chance.randrange(len(whole))], *flipped):
            file.write_bytes(damaged)
            with pytest.raises(StoreError, match=re.escape(f"{file} is damaged")):
                read_all()
        file.write_bytes(whole)
    read_all()


@pytest.mark.parametrize("lost", [["scores"], ["runs", "scores"], ["datasets"], ["baselines/s/snapshots"], ["work"]])
@pytest.mark.slow
def test_files_that_can_be_made_again_may_be_deleted(folder, lost):
    project = folder.agent(ECHO, numbered_cases(5)).suite(MATCH).open()
    project.evaluate("s", name="e")
    for _ in range(32):
        project.promote_baseline("s", "e")
    for name in lost:
        shutil.rmtree(folder.path / ".everdict/default" / name)
    folder.open().evaluate("s", name="e")
    assert_every_row_once(folder, 5)
