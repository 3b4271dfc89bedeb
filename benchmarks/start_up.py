"""What every command pays before it does any work, beside the first release."""

import compileall
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import HERE, Result, answers, timed, write_project, write_rows

FIRST_RELEASE = "acb87be"
TURNS = 11


def start_up(folder: Path) -> Iterator[Result]:
    """Both read a store that the first release wrote, in turns. It needs the repository's history."""
    released = folder / "released"
    released.mkdir()
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "everdict_dagster"], cwd=HERE.parent)
    subprocess.run(["tar", "x"], input=archive, cwd=released, check=True)
    compileall.compile_dir(released, quiet=1)

    def seconds(package: Path, *arguments: object) -> float:
        command = ["env", f"PYTHONPATH={package}", sys.executable, "-m", "everdict_dagster.cli", *arguments]
        return timed(command, folder, repeats=1).seconds

    write_project(folder, {"kind": "builtin", "grader": "answer-match"})
    seconds(released, "import", "s", write_rows(folder / "rows.jsonl", answers(100)), "--name", "e")
    turns = [(seconds(HERE.parent.resolve(), "list"), seconds(released, "list")) for _ in range(TURNS)]
    now, then = map(statistics.median, zip(*turns, strict=True))
    yield Result("`everdict list`", f"{now:.2f} s", f"0.1.0: {then:.2f} s", f"{now / then:.2f}x the time")
