"""Every feature through every interface that has it, on a small project and one a hundred times as large."""

import json
import random
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx2
from harness import EVERDICT, HERE, Result, timed, write_rows
from pages import served

from everdict_dagster import Project, load_project

SIZES = (100, 10_000)
AGENT = """
from everdict_dagster import tool

@tool(kind="read")
def add(numbers):
    return sum(numbers)

async def answer(case, slip):
    total = add(case.metadata["numbers"])
    return f"First I add them up, step by step.\\n\\nThe total is **{total + (total % slip == 0):,}**."

def brief(output):
    return {"brief": len(output) < 58, "length": min(len(output) / 100, 1)}
"""
CONFIG = {
    "datasets": [{"id": "d", "path": "cases.jsonl"}],
    "harnesses": [
        {"id": name, "kind": "python", "entrypoint": "agent:answer", "params": {"slip": slip}}
        for name, slip in (("a", 7), ("b", 11), ("c", 13))
    ],
    "judges": [
        {"id": "j", "version": "1", "kind": "builtin", "grader": "answer-match"},
        {"id": "j", "version": "2", "kind": "builtin", "grader": "answer-match", "description": "Another."},
        {"id": "brief", "kind": "python", "entrypoint": "agent:brief"},
    ],
    "suites": [{"id": "s", "dataset": "d", "harnesses": ["a", "b", "c"], "judges": ["j@1", "brief"], "verdict": ["j"]}],
}
B = "/suites/s/evaluations/b"


@dataclass(frozen=True)
class Feature:
    command: str
    call: Callable[[Project], object] | None = None
    route: str | None = None


# In order, since some leave what later ones read. One that writes has other data in Python than on the CLI.
FEATURES = [
    Feature("eval s --harness a --name a", lambda p: p.evaluate("s", harness="b", name="b")),
    Feature("list", lambda p: p.evaluations(), "/evaluations"),
    Feature("scorecard s b", lambda p: p.scorecard("s", "b"), f"{B}/scorecard"),
    Feature("show s b", lambda p: p.runs("s", "b"), f"{B}/runs"),
    Feature("show s b 7", lambda p: p.run("s", "b", "7"), f"{B}/case?case=7"),
    Feature("slices s b --by topic", lambda p: p.slices("s", "b", "topic"), f"{B}/slices?by=topic"),
    Feature("failures s b", lambda p: p.failures("s", "b"), f"{B}/failures"),
    Feature("compare s a b", lambda p: p.compare("s", "a", "b"), "/suites/s/comparison?baseline=a&candidate=b"),
    Feature("leaderboard s", lambda p: p.leaderboard("s")),
    Feature("trend s", lambda p: p.trend("s"), "/suites"),
    Feature("health s", lambda p: p.health("s")),
    Feature("plan s", lambda p: p.plan("s")),
    Feature("report s b b.html", lambda p: p.report("s", "b", p.folder / "c.html")),
    Feature("report s b b.csv", lambda p: p.report("s", "b", p.folder / "c.csv")),
    Feature("baseline export s a", lambda p: p.export_baseline("s", "a")),
    Feature("sql 'SUMMARIZE scores'", lambda p: p.sql("SUMMARIZE scores")),
    Feature("judge try brief", lambda p: p.judges.try_on("brief")),
    Feature("rejudge s --judge j@2 --dry-run", lambda p: p.rejudge("s", judges=["j@2"], dry_run=True)),
    Feature("rejudge s --judge j@2 --evaluation a", lambda p: p.rejudge("s", judges=["j@2"], evaluations=["b"])),
    Feature("judge diff s j@1 j@2", lambda p: p.judges.diff("s", "j@1", "j@2")),
    Feature("judgments import s a.jsonl", lambda p: p.judgments.import_sheet("s", p.folder / "b.jsonl")),
    Feature("judgments list", lambda p: p.judgments.page(), "/judgments"),
    Feature("calibrate s --judge j@1", lambda p: p.calibrate("s", "j@1"), "/suites/s/calibration?judge=j@1"),
    Feature("judged-set build one --suite s", lambda p: p.judged_sets.build("two", suite="s")),
    Feature("judged-set score one --harness c", lambda p: p.judged_sets.score("two", harness="c")),
    Feature("prune --keep 1 --dry-run", lambda p: p.prune(keep=1, dry_run=True)),
]


def write_inputs(folder: Path, cases: int) -> None:
    source = random.Random(cases)
    sums = [source.choices(range(10_000), k=source.randint(2, 12)) for _ in range(cases)]
    rows = (
        {"id": n, "task": f"Add {numbers}.", "expected": sum(numbers), "numbers": numbers, "topic": f"t{n % 23}"}
        for n, numbers in enumerate(sums)
    )
    folder.mkdir()
    write_rows(folder / "cases.jsonl", rows)
    for name in "ab":
        verdicts = ("yes" if source.random() < 0.8 else "no" for _ in range(cases))
        sheet = ({"evaluation": name, "case_id": n, "participant": "p", "verdict": v} for n, v in enumerate(verdicts))
        write_rows(folder / f"{name}.jsonl", sheet)
    (folder / "agent.py").write_text(AGENT)
    (folder / "everdict.yaml").write_text(json.dumps(CONFIG))


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(folder: Path, cases: int) -> dict[str, dict[str, float]]:
    write_inputs(folder, cases)
    times: dict[str, dict[str, float]] = {}
    for feature in FEATURES:
        by_command = timed([EVERDICT, *shlex.split(feature.command)], folder, repeats=1, is_gated=True)
        times[feature.command] = {"CLI": by_command.seconds}
        if feature.call:  # a new project, which has kept nothing
            times[feature.command]["Python"] = seconds_of(partial(feature.call, load_project(folder)))
    with served(folder) as (link, _), httpx2.Client(base_url=link.partition("/ui")[0], timeout=300) as client:
        client.headers["authorization"] = f"Bearer {link.rpartition('token=')[2]}"
        client.get("/judges").raise_for_status()
        for feature in FEATURES:
            if feature.route:
                times[feature.command]["HTTP"] = client.get(feature.route).raise_for_status().elapsed.total_seconds()
    materialized = timed([sys.executable, HERE / "with_dagster.py", "--evaluate", "c"], folder, repeats=1)
    times[FEATURES[0].command]["Dagster"] = materialized.seconds
    return times


def every_feature(folder: Path) -> Iterator[Result]:
    small, large = (measure(folder / str(cases), cases) for cases in SIZES)

    def listed(times: dict[str, float]) -> str:
        return ", ".join(f"{interface} {seconds:.2f} s" for interface, seconds in times.items())

    for command, times in large.items():
        growth = f"{times['CLI'] / small[command]['CLI']:.1f}x the time"
        yield Result(f"`{command}`, {SIZES[1]:,} cases", listed(times), f"{SIZES[0]}: {listed(small[command])}", growth)
