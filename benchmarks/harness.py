"""What the benchmarks share: seeded data, scratch projects, and timing whole processes."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
EVERDICT = str(Path(sys.executable).with_name("everdict"))
REPEATS = int(os.environ.get("REPEATS", "3"))
PEERS = {"Phoenix": "arize-phoenix-evals==5.2.1", "DeepEval": "deepeval==4.3.7", "Inspect": "inspect-ai==0.3.299"}
PEERS["Ragas"] = "ragas==0.4.3 langchain-community==0.4.1"  # it cannot be imported with a later one

os.environ.update(DO_NOT_TRACK="1", PHOENIX_TELEMETRY_ENABLED="false", DEEPEVAL_TELEMETRY_OPT_OUT="1")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    stdout: str


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    against: str
    ratio: str


def answers(count: int, size: int = 1500) -> Iterator[dict[str, str]]:
    """Distinct questions, each with an answer of `size` characters that contains the expected word."""
    source = random.Random(7)
    words = ["".join(source.choices("aeioubcdfghlmnprst", k=source.randint(2, 9))) for _ in range(3000)]
    prose = " ".join(source.choices(words, k=100_000))
    for number in range(count):
        start = source.randrange(len(prose) - size)
        output = f"Parcel {number} is delivered. {prose[start : start + size]}"[:size]
        yield {"task": f"Where is parcel {number}?", "output": output, "expected": "delivered"}


def write_rows(path: Path, rows: Iterator[Mapping[str, object]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def write_project(
    folder: Path, judge: dict[str, object], *, suite: dict[str, object] | None = None, **rest: object
) -> None:
    config = {
        "judges": [{"id": "j", "version": "1", **judge}],
        "suites": [{"id": "s", "judges": ["j"], **(suite or {})}],
    }
    (folder / "everdict.yaml").write_text(json.dumps(config | rest))


def timed(
    command: Sequence[object],
    folder: Path,
    *,
    before: Callable[[], None] = lambda: None,
    repeats: int = REPEATS,
    is_gated: bool = False,
) -> Timing:
    """The median wall time of a whole process, and its peak memory."""
    seconds, peak = [], 0.0
    for _ in range(repeats):
        before()
        with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
            started = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=out, stderr=err)
            _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - started)
        peak = max(peak, usage.ru_maxrss / 1024)
        if status and not (is_gated and os.waitstatus_to_exitcode(status) == 1):
            raise SystemExit(f"{command} failed:\n{(folder / 'stderr').read_text()[-3000:]}")
    return Timing(statistics.median(seconds), peak, (folder / "stdout").read_text())


def empty_store(folder: Path) -> None:
    shutil.rmtree(folder / ".everdict", ignore_errors=True)


def timed_import(folder: Path, rows: Path, count: int, *, repeats: int = REPEATS) -> Timing:
    """`everdict import` into an empty store. Every run must pass, or the time would mean nothing."""
    command = [EVERDICT, "import", "s", rows, "--name", "e", "--json"]
    timing = timed(command, folder, before=lambda: empty_store(folder), repeats=repeats)
    if (verdict := json.loads(timing.stdout)["verdict"])["passed"] != count:
        raise SystemExit(f"Expected {count} passes, not {verdict}: {json.loads(timing.stdout)['problems']}")
    return timing


def peer_python(name: str) -> Path:
    """Each peer gets an environment of its own, made on first use."""
    environment = HERE / ".peers" / name.lower()
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run(
            [environment / "bin/pip", "install", "-q", *PEERS[name].split(), "openai", "pandas", "pyarrow"], check=True
        )
    return environment / "bin/python"


def peer(name: str, folder: Path, count: int, *arguments: object, repeats: int = REPEATS) -> float:
    timing = timed([peer_python(name), HERE / f"peers/with_{name.lower()}.py", *arguments], folder, repeats=repeats)
    if timing.stdout.split()[-1] != str(count):
        raise SystemExit(f"Expected {count} passes from {name}, not {timing.stdout[-200:]}")
    return timing.seconds
