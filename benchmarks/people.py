"""Recording and listing judgments in a registry that has taken 100,000, one at a time."""

import time
from collections.abc import Iterator
from pathlib import Path

from harness import EVERDICT, Result, answers, timed, write_project, write_rows

from everdict_dagster import load_project

JUDGMENTS = 100_000
RUNS = 1000


def judgments(folder: Path) -> Iterator[Result]:
    write_project(folder, {"kind": "builtin", "grader": "answer-match"})
    project = load_project(folder)
    project.import_runs("s", write_rows(folder / "rows.jsonl", answers(RUNS, 200)), name="e")
    run_ids = project.frame("runs")["run_id"].tolist()

    def record(numbers: range) -> float:
        started = time.perf_counter()
        for number in numbers:
            project.judgments.record(run_id=run_ids[number % RUNS], verdict="yes", participant_id=str(number // RUNS))
        return (time.perf_counter() - started) / len(numbers)

    def measure(numbers: range) -> list[float]:
        reasons = iter(range(100))
        command = [EVERDICT, "judgments", "record", "s", "e", "0", "no", "--reason"]
        once = min(timed([*command, next(reasons)], folder, repeats=1).seconds for _ in range(3))
        return [record(numbers), once, timed([EVERDICT, "judgments", "list"], folder).seconds]

    record(range(RUNS))
    early = measure(range(RUNS, 2 * RUNS))
    record(range(2 * RUNS, JUDGMENTS))
    late = measure(range(JUDGMENTS, JUDGMENTS + RUNS))
    for work, now, then in zip(
        ("Record one, in Python", "`judgments record`", "`judgments list`"), late, early, strict=True
    ):
        yield Result(
            f"{work}, at {JUDGMENTS:,} judgments",
            f"{now * 1000:.0f} ms",
            f"at {RUNS:,}: {then * 1000:.0f} ms",
            f"{now / then:.1f}x the time",
        )
