"""A year of nights: the memory of queries, and the time of a backfill that has nothing to do."""

import json
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import EVERDICT, HERE, Result, answers, timed, write_rows

NIGHTS, RUNS = 365, 1000
LIMIT_BYTES = 1 << 30
JUDGES = {
    "match": {"grader": "answer-match"},
    "parcel": {"grader": "regex", "config": {"pattern": "Parcel"}},
    "polite": {"grader": "regex", "config": {"pattern": "stupid", "absent": True}},
    "numbered": {"grader": "regex", "config": {"pattern": "[0-9]"}},
}
QUERIES = {
    "`from runs limit 5`": "from runs limit 5",
    "The example of views.md": re.findall(r"```sql\n(.*?)```", (HERE.parent / "docs/views.md").read_text(), re.S)[0],
}


def fill(folder: Path, nights: int) -> None:
    """Each night 3% of the answers are wrong."""
    from everdict_dagster import load_project

    folder.mkdir()
    judges = [{"id": name, "kind": "builtin", **judge} for name, judge in JUDGES.items()]
    suite = {"id": "s", "judges": list(JUDGES)}
    (folder / "everdict.yaml").write_text(json.dumps({"judges": judges, "suites": [suite]}))
    project, source, right = load_project(folder), random.Random(3), list(answers(RUNS))
    for night in range(nights):
        rows = (
            row | {"output": f"{night}. " + row["output"].replace("delivered", "lost", source.random() < 0.03)}
            for row in right
        )
        project.import_runs("s", write_rows(folder / "rows.jsonl", rows), name=f"night-{night}")


def year_of_nights(folder: Path) -> Iterator[Result]:
    year, tenth = folder / "year", folder / "tenth"
    for store, nights in ((year, NIGHTS), (tenth, NIGHTS // 10)):
        if not store.exists():  # in a process of its own, since a child inherits its parent's peak memory
            subprocess.run([sys.executable, __file__, store, str(nights)], check=True)
    for work, query in QUERIES.items():
        large, small = (timed([EVERDICT, "sql", query], store) for store in (year, tenth))
        timed(["prlimit", f"--data={LIMIT_BYTES}", EVERDICT, "sql", query], year, repeats=1)  # it must not fail
        yield Result(
            f"{work}, on {NIGHTS} nights of {RUNS:,} runs and {len(JUDGES)} judges",
            f"{large.peak_mb:.0f} MB, {large.seconds:.1f} s",
            f"on {NIGHTS // 10}: {small.peak_mb:.0f} MB, {small.seconds:.1f} s",
            f"{large.peak_mb / small.peak_mb:.2f}x the memory",
        )
    listing, dry_run = timed([EVERDICT, "list"], year), timed([EVERDICT, "rejudge", "s", "--dry-run", "--json"], year)
    if missing := json.loads(dry_run.stdout)["missing"]:
        raise SystemExit(f"Expected no missing scores, not {missing}")
    yield Result(
        "`rejudge --dry-run` on the same, with nothing missing",
        f"{dry_run.seconds:.2f} s",
        f"`list`: {listing.seconds:.2f} s",
        f"{dry_run.seconds / listing.seconds:.1f}x the time",
    )


if __name__ == "__main__":
    fill(Path(sys.argv[1]), int(sys.argv[2]))
