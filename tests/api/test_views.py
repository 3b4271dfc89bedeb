import os
import random
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everdict_dagster.store import parquet, sql, winners
from tests.support.samples import MATCH

RUNS = sql.winning_runs("stored.runs")
EXECUTIONS = f"(FROM {sql.winning_executions('stored.scores')} SEMI JOIN {RUNS} USING (run_id))"
NEWEST = "QUALIFY 1 = row_number() OVER (PARTITION BY run_id, judge_id, judge_version ORDER BY created_at DESC)"


def write_again(store, results, chance):
    """Some rows as they are, and some as another try, which is earlier or later and may have failed."""
    for number, path in enumerate(results.paths("s", "a") + results.paths("s", "c")):
        rows = pq.read_table(store.files.locate(path)).to_pylist()
        tries = [
            row | {"created_at": row["created_at"] + timedelta(seconds=chance.uniform(-9, 9))}
            for row in chance.sample(rows, 8)
        ]
        for row in tries:
            if "status" in row:
                row |= {"run_id": row["run_id"] + "2", "status": chance.choice(["completed", "infra_failed"])}
            else:
                row |= {"execution_id": row["execution_id"] + "2", "measured": chance.random() < 0.5}
                row["judge_digest"] += chance.choice(["", "moved"])
        name = f"{os.path.dirname(path)}/{'part' if number % 2 else 'checkpoint'}-again.parquet"
        parquet.write(store.files, name, pa.Table.from_pylist(tries + chance.sample(rows, 4), results.schema))


@pytest.mark.slow
def test_the_views_show_the_winners_where_work_was_written_twice(folder, monkeypatch):
    monkeypatch.setattr(winners, "_EVALUATIONS_AT_ONCE", 1)
    folder.suite(MATCH)
    for name in "abc":
        folder.imported([{"id": n // 2, "task": "t", "output": n % 3, "expected": 0} for n in range(20)], name)
    project, chance = folder.open(), random.Random(1)
    store = project._context.store
    write_again(store, store.runs, chance)
    write_again(store, store.scores, chance)

    connection = project.connect()
    for view, columns, by_window in (
        ("runs", "run_id, status", RUNS),
        ("verdicts", "run_id", RUNS),
        ("cases", "evaluation, case_id", "(SELECT DISTINCT evaluation, case_id FROM stored.runs)"),
        ("scores", "run_id, judge_digest, epoch_us(created_at)", f"(FROM {EXECUTIONS} {NEWEST})"),
        ("score_history", "execution_id", "(SELECT DISTINCT execution_id FROM stored.scores)"),
    ):
        query = f"SELECT {columns} FROM {view} ORDER BY ALL"
        expected = connection.execute(f"SELECT {columns} FROM {by_window} ORDER BY ALL").fetchall()
        assert connection.execute(query).fetchall() == list(map(tuple, project.rows(query)[1])) == expected
    assert folder.rows("SELECT count(*), count(*) FILTER (run_id LIKE '%2' AND len(run_id) = 29) > 0 FROM runs") == [
        (60, True)
    ]


@pytest.mark.slow
def test_a_query_gets_the_views_that_it_reads_however_it_names_them(folder):
    folder.suite(MATCH).imported([{"task": "t", "output": "a", "expected": "a"}])
    project = folder.open()
    for query in (
        'SELECT count(*) FROM "Verdicts"',
        "WITH runs AS (FROM runs JOIN scores USING (run_id)) SELECT count(*) FROM runs",
        "SELECT count(*) FROM query_table('ca' || 'ses'), runs",
        "SELECT count(*) FROM runs, information_schema.tables WHERE table_name = 'judgments' AND table_schema = 'main'",
        "SELECT count(*) FROM runs, duckdb_views WHERE view_name = 'events'",
        "CREATE TABLE kept AS FROM scores; SELECT count(*) FROM kept, runs",
    ):
        assert project.rows(query)[1] == [[1]], query


@pytest.mark.slow
def test_judged_items_has_the_golden_labels_of_a_sets_newest_version(folder):
    folder.suite(MATCH).imported([{"id": "c", "task": "t", "output": "a", "expected": "a"}])
    project = folder.open()
    project.judgments.import_sheet("s", folder.write("sheet.csv", "evaluation,case_id,verdict\ne,c,yes"))
    project.judged_sets.build("reviewed", suite="s")
    for rows in ("c,old,1,", "c,x,2,apt\nc,x,0,\nc,y,0,"):
        project.judged_sets.build("gold", suite="s", labels=folder.write("l.csv", f"case_id,item,grade,reason\n{rows}"))
    columns = "suite, evaluation, judged_set, case_id, yes, no, yes_weight, total_weight, reasons, grade"
    assert project.rows(f"SELECT {columns} FROM judged_items ORDER BY suite, item")[1] == [
        ["gold", None, str(project.judged_sets.get("gold")), "c", 1, 1, 1, 2, ["apt"], 1],
        ["gold", None, str(project.judged_sets.get("gold")), "c", 0, 1, 0, 1, [], 0],
        ["s", "e", None, "c", 1, 0, 1, 1, [], None],
    ]
    assert sorted(project.frame("judged_items", "gold")["item"]) == ["x", "y"]
