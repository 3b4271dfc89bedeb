"""Recorded answers, judged by a model or a built-in check, against the fastest peers."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import (
    HERE,
    Result,
    answers,
    empty_store,
    peer,
    peer_python,
    timed,
    timed_import,
    write_project,
    write_rows,
)

TURNS = 15
JUDGE = {"kind": "model", "model": {"ref": "m"}, "rubric": "Does the answer say where the parcel is?"}
FRAME = """
import time, pandas
from everdict_dagster import load_project
started = time.perf_counter()
frame = load_project().frame("scores", "s", "e")
print(time.perf_counter() - started, len(frame))
"""


@contextmanager
def mock_provider(latency: float) -> Iterator[str]:
    with subprocess.Popen([sys.executable, HERE / "mock_provider.py", str(latency)], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def binding(url: str) -> dict[str, str]:
    price = {"input": 0.15, "output": 0.6}
    return {"id": "m", "version": "1", "provider": "openai", "model": "gpt-4o-mini", "baseUrl": url, "price": price}


def against(work: str, ours: float, peers: dict[str, float]) -> Result:
    theirs = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in peers.items())
    return Result(work, f"{ours:.2f} s", theirs, f"{min(peers.values()) / ours:.1f}x")


def through_dagster(folder: Path, rows: Path, count: int) -> float:
    """A whole process that loads the definitions and materializes scores and scorecard of the stored answers."""

    def store_answers() -> None:
        empty_store(folder)
        timed([sys.executable, HERE / "with_dagster.py", rows], folder, repeats=1)

    timing = timed([sys.executable, HERE / "with_dagster.py"], folder, before=store_answers)
    if int(timing.stdout) != count:
        raise SystemExit(f"Expected {count} passes through Dagster, not {timing.stdout}")
    return timing.seconds


def model_judges(folder: Path) -> Iterator[Result]:
    count = 2000
    rows = write_rows(folder / "rows.jsonl", answers(count))
    for latency, in_flight in ((0, 64), (0.2, 256)):
        with mock_provider(latency) as url:
            write_project(folder, JUDGE, suite={"concurrency": in_flight}, models=[binding(url)])
            peers = {name: peer(name, folder, count, rows, url, in_flight) for name in ("Phoenix", "DeepEval")}
            work = f"{count:,} model judgments, {latency * 1000:.0f} ms, {in_flight} in flight"
            yield against(work, timed_import(folder, rows, count).seconds, peers)
            if not latency:
                yield against("The same through Dagster", through_dagster(folder, rows, count), peers)


def in_turns_with_phoenix(folder: Path, rows: Path, count: int) -> tuple[float, float]:
    """A machine's speed drifts by more than these two differ from their target, so both must meet the same drift."""
    turns = [
        (timed_import(folder, rows, count, repeats=1).seconds, peer("Phoenix", folder, count, rows, repeats=1))
        for _ in range(TURNS)
    ]
    ours, phoenix = map(statistics.median, zip(*turns, strict=True))
    return ours, phoenix


def function_judges(folder: Path) -> Iterator[Result]:
    count = 10_000
    rows = write_rows(folder / "rows.jsonl", answers(count))
    (folder / "scorers.py").write_text("def has_expected(output, expected):\n    return expected in output\n")
    write_project(folder, {"kind": "python", "entrypoint": "scorers:has_expected"})
    ours, phoenix = in_turns_with_phoenix(folder, rows, count)
    yield against(f"{count:,} function judgments", ours, {"Phoenix": phoenix})


def builtin_judges(folder: Path) -> Iterator[Result]:
    count = 10_000
    rows = write_rows(folder / "rows.jsonl", answers(count))
    write_project(folder, {"kind": "builtin", "grader": "answer-match"})
    ours, phoenix = in_turns_with_phoenix(folder, rows, count)
    work = f"{count:,} built-in judgments"
    yield against(work, ours, {"Phoenix": phoenix})
    yield against(work, ours, {"Inspect": peer("Inspect", folder, count, rows, repeats=1)})

    frames = [
        timed(command, folder)
        for command in ([sys.executable, "-c", FRAME], [peer_python("Inspect"), HERE / "peers/with_inspect.py"])
    ]
    if {frame.stdout.split()[1] for frame in frames} != {str(count)}:
        raise SystemExit(f"Expected {count} rows in each DataFrame: {frames}")
    calls = [float(frame.stdout.split()[0]) for frame in frames]
    yield against(f"{count:,} results into a DataFrame", frames[0].seconds, {"Inspect": frames[1].seconds})
    yield against("The same, the call alone", calls[0], {"Inspect": calls[1]})
