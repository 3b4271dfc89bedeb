import signal
import subprocess
import sys
from collections import Counter

import pytest

from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log
from tests.support.processes import wait_until
from tests.support.samples import COUNTER, MATCH, SLOW_AGENT, numbered_cases


@pytest.mark.slow
def test_racing_writers_each_decide_on_the_whole_log(tmp_path):
    script = f"""
import pyarrow as pa
from everdict_dagster.store import files, log, tables
schema = pa.schema({{"commit": tables.INTEGER, "created_at": tables.TIME, "n": tables.INTEGER}})
counter = log.Log(files.Files({str(tmp_path)!r}), "log", schema)
for _ in range(40):
    counter.commit(lambda table: ([{{"n": table.num_rows}}], None))
"""
    assert [process.wait() for process in [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]] == [
        0
    ] * 4
    assert Log(Files(str(tmp_path)), "log", COUNTER).table()["n"].to_pylist() == list(range(160))


@pytest.mark.parametrize("naming", [["--name", "e"], []])
@pytest.mark.slow
def test_after_kill_9_the_same_command_finishes_and_redoes_under_a_second(folder, naming):
    folder.agent(SLOW_AGENT, numbered_cases(400)).suite(MATCH, concurrency=2)
    log = folder.write("calls.log", "")
    process = folder.start("eval", "s", *naming)
    wait_until(lambda: log.read_text().count("\n") > 200)
    process.kill()
    process.communicate()
    before = [line.split() for line in log.read_text().splitlines()]

    assert folder.json("eval", "s", *naming)["verdict"]["passed"] == 400
    assert folder.rows("SELECT count(*), count(DISTINCT case_id) FROM runs") == [(400, 400)]
    calls = Counter(line.split()[0] for line in log.read_text().splitlines())
    # At most 100 calls fit in a second, however slow the machine.
    assert sum(calls[case] > 1 for case, _ in before) <= 100
    assert not list((folder.path / ".everdict").rglob("checkpoint-*"))


@pytest.mark.slow
def test_an_interruption_exits_3_and_keeps_all_that_was_finished(folder):
    folder.agent(SLOW_AGENT, numbered_cases(2000)).suite(MATCH, concurrency=2)
    log = folder.write("calls.log", "")
    process = folder.start("eval", "s", "--name", "e")
    wait_until(lambda: log.read_text().count("\n") > 10)
    process.send_signal(signal.SIGINT)
    assert "resumes" in process.communicate()[1]
    assert process.returncode == 3
    assert folder.rows("SELECT count(*) FROM runs")[0][0] >= log.read_text().count("\n") - 2
    assert folder.json("list")[0]["status"] == "unfinished"
    [(judged,)] = folder.rows("SELECT count(*) FROM scores")
    assert folder.json("scorecard", "s", "e")["verdict"]["undecided"] == 2000 - judged


@pytest.mark.slow
def test_eight_writers_and_a_reader_lose_nothing(folder):
    folder.agent(SLOW_AGENT, numbered_cases(150)).suite(MATCH, concurrency=2)
    names = ["shared"] * 4 + [f"own{n}" for n in range(4)]
    writers = [folder.start("eval", "s", "--name", name) for name in names]
    project, counts, held = folder.open(), [], []
    while any(writer.poll() is None for writer in writers):
        connection = project.connect()
        counts.append(connection.execute("SELECT count(*) FROM runs").fetchone()[0])
        held = [*held[-3:], (connection, counts[-1])]
        for earlier, count in held:
            assert earlier.cursor().execute("SELECT count(*) FROM runs").fetchone()[0] == count
    assert [(writer.communicate()[0] and writer.returncode) for writer in writers] == [0] * 8
    assert counts == sorted(counts)
    assert folder.rows("SELECT count(*), count(*) FILTER (passed) FROM scores") == [(750, 750)]
