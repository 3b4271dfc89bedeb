"""The site: how its pages grow with the store, and opening a large evaluation beside `inspect view`."""

import re
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
from harness import EVERDICT, REPEATS, Result, answers, peer, peer_python, write_project, write_rows
from playwright.sync_api import sync_playwright

from everdict_dagster import load_project

REVIEWERS, CLICKS = 16, 5
EVALUATION = "/ui/suites/s/evaluations/b"
PAGES = [
    *("/", "/ui/suites/s", "/ui/answers", "/ui/suites/s/case?case=7", "/ui/suites/s/side-by-side?of=a&of=b"),
    *(EVALUATION + rest for rest in ("", "?only=failed&sort=-size", "?search=parcel+17", "/failures", "/run?case=7")),
    *(f"/ui/review/s/b/{queue}" for queue in ("runs", "sample", "disagreements")),
]


@contextmanager
def served(folder: Path) -> Iterator[tuple[str, int]]:
    """Its sign-in link and its process id."""
    command = [EVERDICT, "view", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            yield server.stdout.readline().split()[1], server.pid
        finally:
            server.kill()


def fill(folder: Path, runs: int, names: str) -> None:
    write_project(folder, {"kind": "builtin", "grader": "answer-match"}, suite={"gate": {}})
    for seed, name in enumerate(names):
        wrong = {"output": "It is lost."}
        rows = (row | {"size": n % 97} | (wrong if (n + seed) % 9 == 0 else {}) for n, row in enumerate(answers(runs)))
        load_project(folder).import_runs("s", write_rows(folder / "rows.jsonl", rows), name=name)


def measure(folder: Path, runs: int, judgments: int) -> tuple[dict[str, float], dict[str, float], float, float]:
    """Each page's first and later times, a click's with all reviewers at work, and the server's peak in MB."""
    folder.mkdir()
    fill(folder, runs, "ab")
    project = load_project(folder)
    sheet = (
        {"evaluation": "b", "case_id": n % runs, "participant": n // runs, "verdict": "yes" if n % 7 else "no"}
        for n in range(judgments)
    )
    project.judgments.import_sheet("s", write_rows(folder / "sheet.jsonl", sheet))
    project.judgments.draw_sample("s", "b")
    tokens = [project.access.create_token(f"reviewer-{n}")[0] for n in range(REVIEWERS)]
    with served(folder) as (link, pid):
        site = link.partition("/ui")[0]

        def client(sign_in: str) -> httpx2.Client:
            made = httpx2.Client(base_url=site, headers={"origin": site}, timeout=300)
            made.get(sign_in)
            return made

        def seconds(path: str) -> float:
            return operator.get(path).raise_for_status().elapsed.total_seconds()

        def review(reviewer: httpx2.Client) -> None:
            for _ in range(CLICKS):
                [run_id] = re.findall(r'name="run_id" value="(\w+)"', reviewer.get("/ui/review/s/b/runs").text)[-1:]
                assert (
                    reviewer.post("/ui/review/s/b/runs", data={"run_id": run_id, "verdict": "yes"}).status_code == 303
                )

        operator = client(link)
        first = {path: seconds(path) for path in PAGES}
        later = {path: statistics.median(seconds(path) for _ in range(7)) for path in PAGES}
        reviewers, started = [client(f"/ui/sign-in?token={token}") for token in tokens], time.perf_counter()
        with ThreadPoolExecutor(REVIEWERS) as pool:
            list(pool.map(review, reviewers))
        click = (time.perf_counter() - started) / CLICKS
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    return first, later, click, peak


def growing_store(folder: Path) -> Iterator[Result]:
    small, large = measure(folder / "small", 2000, 5000), measure(folder / "large", 20_000, 50_000)

    def result(work: str, now: float, then: float) -> Result:
        return Result(
            work, f"{now * 1000:.0f} ms", f"a tenth as large: {then * 1000:.0f} ms", f"{now / then:.1f}x the time"
        )

    for title, now, then in zip(("The first time", "Again"), large[:2], small[:2], strict=True):
        yield from (result(f"{title}: {path}", now[path], then[path]) for path in PAGES)
    yield result(f"An answer and the next page, for each of {REVIEWERS} reviewers at once", large[2], small[2])
    yield Result(
        "The server's peak", f"{large[3]:.0f} MB", f"{small[3]:.0f} MB", f"{large[3] / small[3]:.1f}x the memory"
    )


@contextmanager
def inspect_view(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [peer_python("Inspect").with_name("inspect"), "view", "--log-dir", "logs", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/#/logs/{next((folder / 'logs').glob('*.eval')).name}"
        finally:
            server.kill()


def opening(folder: Path) -> Iterator[Result]:
    """From the address to the first row in a new browser page, with a server that has just started."""
    count = 10_000
    fill(folder, count, "b")
    peer("Inspect", folder, count, write_rows(folder / "rows.jsonl", answers(count)), repeats=1)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def seconds(address: str) -> float:
            with browser.new_context() as context:
                page, started = context.new_page(), time.perf_counter()
                page.goto(address, wait_until="commit")
                page.get_by_text("Where is parcel").first.wait_for(timeout=120_000)
                return time.perf_counter() - started

        ours, theirs = [], []
        for _ in range(REPEATS):
            with served(folder) as (link, _):
                httpx2.get(link.partition("?")[0])  # until it answers
                ours.append(seconds(f"{link}&next={EVALUATION}"))
            with inspect_view(folder) as address:
                theirs.append(seconds(address))
    now, then = statistics.median(ours), statistics.median(theirs)
    yield Result(f"Opening {count:,} runs", f"{now:.2f} s", f"`inspect view` {then:.2f} s", f"{then / now:.1f}x")
