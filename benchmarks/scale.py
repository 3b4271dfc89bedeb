"""How time and memory grow: many scores, many runs, many evaluations, long traces."""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import EVERDICT, Result, answers, timed, timed_import, write_project, write_rows

from everdict_dagster import load_project

MATCH = {"kind": "builtin", "grader": "answer-match"}
BARE = """
import duckdb
print(len(duckdb.sql('''SELECT evaluation, position, s.metric, avg(s.value) AS mean
    FROM (SELECT *, unnest(scores) AS s FROM '.everdict/default/scores/s/*/*/*.parquet')
    GROUP BY ALL''').fetchnumpy()["mean"]))
"""
SCORECARDS = """
from everdict_dagster import load_project
steps = load_project().steps("s")
print([steps.scorecard(name).runs for name in "ab"])
"""


def million_scores(folder: Path) -> Iterator[Result]:
    """Two evaluations of 10,000 cases, with 5 trials and 10 recorded scores."""
    (folder / "everdict.yaml").write_text("suites: [{id: s}]")
    source = random.Random(1)
    for name in "ab":
        rows = (
            {
                "id": run // 5,
                "task": "t",
                "output": "o",
                **{f"score.m{n}": int(source.random() < 0.95) for n in range(10)},
            }
            for run in range(50_000)
        )
        load_project(folder).import_runs("s", write_rows(folder / "rows.jsonl", rows), name=name)
    bare = timed([sys.executable, "-c", BARE], folder).seconds
    for work, command in (
        ("Both scorecards", [sys.executable, "-c", SCORECARDS]),
        ("The comparison", [EVERDICT, "compare", "s", "a", "b"]),
    ):
        ours = timed(command, folder).seconds
        yield Result(
            f"{work} over 1,000,000 scores",
            f"{ours:.2f} s",
            f"a bare DuckDB group-by: {bare:.2f} s",
            f"{ours / bare:.1f}x the time",
        )


def ten_times_the_runs(folder: Path) -> Iterator[Result]:
    write_project(folder, MATCH)
    few, many = (
        timed_import(folder, write_rows(folder / "rows.jsonl", answers(count)), count, repeats=1)
        for count in (20_000, 200_000)
    )
    yield Result(
        "200,000 runs imported and judged",
        f"{many.seconds:.1f} s, {many.peak_mb:.0f} MB",
        f"20,000: {few.seconds:.1f} s, {few.peak_mb:.0f} MB",
        f"{many.seconds / few.seconds:.1f}x the time, {many.peak_mb / few.peak_mb:.1f}x the memory",
    )


def long_traces(folder: Path) -> Iterator[Result]:
    def conversations() -> Iterator[dict[str, object]]:
        for row in answers(1000, 2000):
            call = {
                "role": "assistant",
                "tool_calls": [{"id": "1", "function": {"name": "track", "arguments": json.dumps(row)}}],
            }
            steps = [call, {"role": "tool", "tool_call_id": "1", "content": row["output"]}] * 30
            yield row | {"messages": [{"role": "user", "content": row["task"]}, *steps]}

    write_project(folder, MATCH)
    rows = write_rows(folder / "rows.jsonl", conversations())
    ours = timed_import(folder, rows, 1000)
    bare = timed(
        [sys.executable, "-c", "import json; [json.loads(line) and 0 for line in open('rows.jsonl')]"], folder
    ).seconds
    yield Result(
        f"1,000 traces of {rows.stat().st_size / 1e6:.0f} KB imported and judged",
        f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB",
        f"parsing them alone: {bare:.2f} s",
        f"{ours.seconds / bare:.1f}x the time",
    )


def crowded_store(folder: Path) -> Iterator[Result]:
    write_project(folder, MATCH)
    project, rows, names = load_project(folder), write_rows(folder / "rows.jsonl", answers(50)), iter(range(10_000))

    def measure() -> list[float]:
        importing = sorted(
            timed([EVERDICT, "import", "s", rows, "--name", f"e{next(names)}"], folder, repeats=1).seconds
            for _ in range(3)
        )
        return [importing[1], timed([EVERDICT, "scorecard", "s", "e0"], folder).seconds]

    alone = measure()
    for _ in range(997):
        project.import_runs("s", rows, name=f"e{next(names)}")
    for work, now, then in zip(("Making", "Reading"), measure(), alone, strict=True):
        yield Result(
            f"{work} one evaluation in a store of 1,000",
            f"{now:.2f} s",
            f"in a new store: {then:.2f} s",
            f"{now / then:.2f}x the time",
        )
