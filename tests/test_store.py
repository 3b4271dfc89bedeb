import io
import signal
import subprocess
import sys
from collections import Counter

import pyarrow as pa
import pytest
from conftest import ECHO, MATCH, builtin, numbered_cases, wait_until

from everdict_dagster.records.base.errors import ConflictError, StoreError
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score
from everdict_dagster.store import parquet, tables
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log

COUNTER = pa.schema({"commit": tables.INTEGER, "created_at": tables.TIME, "n": tables.INTEGER})

SLOW_AGENT = """
    import time
    def answer(case):
        time.sleep(0.02)
        with open("calls.log", "a") as log:
            log.write(f"{case.id} {time.time()}\\n")
        return case.task
"""


def test_create_never_overwrites_and_takes_equal_bytes_as_success(tmp_path):
    files = Files(str(tmp_path))
    assert files.create("a/b", io.BytesIO(b"one"))
    assert files.create("a/b", io.BytesIO(b"one"))
    assert not files.create("a/b", io.BytesIO(b"on"))
    assert [(file.name, file.read_bytes()) for file in (tmp_path / "a").iterdir()] == [("b", b"one")]


def test_a_long_log_is_read_from_a_few_snapshots(tmp_path, monkeypatch):
    log = Log(Files(str(tmp_path)), "log", COUNTER)
    for n in range(1100):
        log.append({"n": n})
    read, real = [], parquet.read
    monkeypatch.setattr(parquet, "read", lambda files, path: read.append(path) or real(files, path))
    assert Log(Files(str(tmp_path)), "log", COUNTER).table()["n"].to_pylist() == list(range(1100))
    assert len(read) == 1 + 2 + 12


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


def test_a_newer_format_is_refused_by_name(folder):
    folder.suite().write(".everdict/format.json", '{"format": 99}')
    with pytest.raises(StoreError, match="has format 99"):
        folder.open()


def test_a_changed_version_is_a_conflict_that_names_the_change(folder):
    rows = [{"output": "a", "expected": "a"}]
    folder.suite(MATCH).imported(rows)
    with pytest.raises(ConflictError, match=r"match@1\.0\.0.*`config` was .*exact.* and is now .*numeric"):
        folder.suite(builtin("answer-match", "match", mode="numeric")).imported(rows, "other")
    assert [listing.evaluation for listing in folder.open().evaluations()] == ["e"]


def test_a_version_that_left_the_project_file_is_found_in_the_store(folder):
    rows = [{"output": "a b", "expected": "a"}]
    folder.suite(MATCH).imported(rows)
    folder.configure(judges=[], suites=[{"id": "s", "judges": ["match@1.0.0"]}])
    assert folder.imported(rows, "other").verdict.failed == 1


def test_a_root_with_odd_characters_works(folder):
    folder.configure(store="it's [a] *store*/trial=7").suite(MATCH).imported([{"output": "a", "expected": "a"}])
    assert folder.rows("SELECT trial, passed FROM scores") == [(0, True)]


def test_a_damaged_file_is_named(folder):
    folder.suite(MATCH).imported([{"output": "a", "expected": "a"}])
    [file] = (folder.path / ".everdict/default/scores").rglob("*.parquet")
    file.write_bytes(file.read_bytes()[:100])
    assert file.name in folder.cli("sql", "FROM scores", status=2).err


@pytest.mark.parametrize("naming", [["--name", "e"], []])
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
    assert folder.json("scorecard", "s", "e")["verdict"]["undecided"] == 2000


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


def test_every_view_can_be_read_when_the_store_is_empty_and_when_not(folder):
    folder.agent(ECHO, numbered_cases(2)).suite(MATCH)
    views = [name for (name,) in folder.rows("SHOW TABLES")]
    assert [folder.rows(f"FROM {view}") for view in views] == [[]] * len(views)
    assert not folder.has_store
    folder.open().evaluate("s", name="e")
    assert folder.rows("SELECT seq, kind, role, text FROM events WHERE case_id = 'c1' ORDER BY seq") == [
        (0, "message", "user", "1"),
        (1, "message", "assistant", "1"),
    ]
    assert folder.rows(
        "SELECT task, answer, passed FROM cases JOIN runs USING (case_id) JOIN verdicts USING (run_id) ORDER BY 1"
    ) == [("0", "0", True), ("1", "1", True)]
    assert folder.rows("SELECT harness_id, pass_rate FROM evaluations JOIN scorecards USING (evaluation)") == [
        ("agent", 1.0)
    ]


def test_a_large_tool_result_costs_no_run(folder):
    source = """
        from everdict_dagster import record_tool_call
        def answer(case):
            record_tool_call("read", {}, "é" * (600_000 if case.id == "c7" else 1))
            return case.task
    """
    assert folder.agent(source, numbered_cases(40)).suite(MATCH).open().evaluate("s").verdict.passed == 40
    assert folder.rows("SELECT max(length(text)), count(DISTINCT run_id) FROM events") == [(600_000, 40)]


def test_a_record_at_the_documented_limit_is_stored_and_judged(folder):
    size = (64 << 20) - 100
    card = folder.suite(builtin("regex", pattern="^x")).imported([{"output": "x" * size}, {"output": "y"}])
    assert (card.verdict.passed, card.verdict.failed) == (1, 1)
    assert folder.rows("SELECT max(length(answer)) FROM runs") == [(size,)]


def test_rows_come_out_the_same_beside_a_large_one():
    judge = JudgeRef(id="j", version="1", digest="d", kind="code")
    execution = Execution([Score("judge:j", 1, True, detail="é\0")], exchanges=[Exchange("k", "r", "t", None)])
    rows = [tables.execution_row({"trial": 2}, judge, one) for one in (execution, Execution([], raw="x" * 1_100_000))]
    encoded = list(map(parquet.encode, rows))
    assert parquet.table_of(encoded, tables.EXECUTIONS)[:1] == parquet.table_of(encoded[:1], tables.EXECUTIONS)
