import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from everdict_dagster.records.data.evaluations import now
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score
from everdict_dagster.store import parquet, tables
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log
from everdict_dagster.store.store import Store
from tests.support.samples import COUNTER


def test_threads_that_arrive_together_share_one_database(tmp_path):
    store = Store(str(tmp_path))
    with ThreadPoolExecutor(8) as threads:
        databases = list(threads.map(lambda _: store.queries._database, range(8)))
    assert len(set(map(id, databases))) == 1


def test_create_never_overwrites_and_takes_equal_bytes_as_success(tmp_path):
    files = Files(str(tmp_path))
    assert files.create("a/b", io.BytesIO(b"one"))
    assert files.create("a/b", io.BytesIO(b"one"))
    assert not files.create("a/b", io.BytesIO(b"on"))
    assert [(file.name, file.read_bytes()) for file in (tmp_path / "a").iterdir()] == [("b", b"one")]


@pytest.mark.slow
def test_a_long_log_is_read_from_a_few_snapshots(tmp_path, monkeypatch):
    log = Log(Files(str(tmp_path)), "log", COUNTER)
    for n in range(1100):
        log.append({"n": n})
    read, real = [], parquet.read
    monkeypatch.setattr(parquet, "read", lambda files, path: read.append(path) or real(files, path))
    assert Log(Files(str(tmp_path)), "log", COUNTER).table()["n"].to_pylist() == list(range(1100))
    assert len(read) == len([1024, 32, 32, 8, 1, 1, 1, 1])


def test_a_log_goes_on_from_the_snapshots_of_format_1(tmp_path, monkeypatch):
    def append(numbers):
        log = Log(Files(str(tmp_path)), "log", COUNTER)
        for n in numbers:
            log.append({"n": n})

    with monkeypatch.context() as then:
        then.setattr("everdict_dagster.store.log._SPANS", (32, 1024))
        append(range(85))
    append(range(85, 105))
    spans = [tuple(map(int, file.stem.split("-"))) for file in sorted((tmp_path / "log/snapshots").iterdir())]
    assert spans == [(1, 32), (33, 64), (65, 96), (97, 104)]
    assert Log(Files(str(tmp_path)), "log", COUNTER).table()["n"].to_pylist() == list(range(105))


def test_rows_come_out_the_same_beside_a_large_one():
    judge = JudgeRef(id="j", version="1", digest="d", kind="code")
    execution = Execution([Score("judge:j", 1, True, detail="é\0")], exchanges=[Exchange("k", "r", "t", None)])
    rows = [tables.execution_row({"trial": 2}, judge, one) for one in (execution, Execution([], raw="x" * 1_100_000))]
    encoded = list(map(parquet.encode, rows))
    assert parquet.table_of(encoded, tables.EXECUTIONS)[:1] == parquet.table_of(encoded[:1], tables.EXECUTIONS)


def test_two_writers_of_equal_rows_in_one_microsecond_both_count(tmp_path, monkeypatch):
    moment = now()
    monkeypatch.setattr("everdict_dagster.store.log.now", lambda: moment)
    ours, theirs = (Log(Files(str(tmp_path)), "log", COUNTER) for _ in range(2))

    def decide(table):
        if not table.num_rows:
            theirs.append({"n": 0})
        return [{"n": table.num_rows}], None

    ours.commit(decide)
    assert ours.table()["n"].to_pylist() == [0, 1]
