"""A whole suite: an agent and three model judges with long-tailed latencies, against the best possible schedule."""

import heapq
import json
import random
import re
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import EVERDICT, REPEATS, Result, empty_store, timed, write_rows

CASES, IN_FLIGHT = 100, 16
JUDGES = ("right", "kind", "brief")
THROUGH_DAGSTER = """
import dagster as dg
from everdict_dagster import build_definitions, load_project
instance = dg.DagsterInstance.ephemeral()
instance.add_dynamic_partitions("s_evaluations", ["e"])
build_definitions(load_project()).resolve_job_def("s_evaluate").execute_in_process(instance=instance, partition_key="e")
"""


def seconds_of(model: str, case: int) -> float:
    """One call in fifty takes five seconds."""
    chance = random.Random(f"{model}/{case}")
    return chance.choices([chance.uniform(0.25, 1), 5.0], [49, 1])[0]


def ends_at_best(model: str, ready: list[float]) -> list[float]:
    """When each case's call ends, if it starts as soon as the case is ready and a slot is free."""
    slots, ends = [0.0] * IN_FLIGHT, [0.0] * CASES
    for case in sorted(range(CASES), key=ready.__getitem__):
        ends[case] = max(slots[0], ready[case]) + seconds_of(model, case)
        heapq.heapreplace(slots, ends[case])
    return ends


class Models(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Call)
        self.moments: list[float] = []
        self.slots = {model: threading.Semaphore(IN_FLIGHT) for model in ("agent", *JUDGES)}


class Call(BaseHTTPRequestHandler):
    server: Models

    def do_POST(self) -> None:
        self.server.moments.append(time.monotonic())
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        model, case = json.loads(request)["model"], int(re.findall(r"parcel (\d+)", request)[0])
        with self.server.slots[model]:
            time.sleep(seconds_of(model, case))
        self.server.moments.append(time.monotonic())
        text = "It is delivered." if model == "agent" else '{"reason": "It is.", "score": 1, "pass": true}'
        reply = {"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": 90, "completion_tokens": 9}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: object) -> None:
        pass


def write_suite(folder: Path, url: str) -> None:
    write_rows(folder / "cases.jsonl", ({"task": f"Where is parcel {case}?"} for case in range(CASES)))
    bound = {"version": "1", "provider": "openai", "baseUrl": url}
    config = {
        "models": [{"id": name, "model": name, **bound} for name in ("agent", *JUDGES)],
        "datasets": [{"id": "d", "path": "cases.jsonl"}],
        "harnesses": [{"id": "agent", "kind": "model", "model": "agent"}],
        "judges": [{"id": name, "version": "1", "kind": "model", "model": name, "rubric": name} for name in JUDGES],
        "suites": [{"id": "s", "dataset": "d", "harnesses": ["agent"], "judges": JUDGES, "concurrency": IN_FLIGHT}],
    }
    (folder / "everdict.yaml").write_text(json.dumps(config))


def whole_suite(folder: Path) -> Iterator[Result]:
    runs = ends_at_best("agent", [0.0] * CASES)
    ideal = max(max(ends_at_best(judge, runs)) for judge in JUDGES)
    commands = {"on the CLI": [EVERDICT, "eval", "s"], "through Dagster": [sys.executable, "-c", THROUGH_DAGSTER]}
    with Models() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_suite(folder, f"http://127.0.0.1:{server.server_port}/v1")
        for where, command in commands.items():
            spans = []
            for _ in range(REPEATS):
                server.moments.clear()
                timed(command, folder, before=lambda: empty_store(folder), repeats=1)
                if len(server.moments) != 2 * CASES * (1 + len(JUDGES)):
                    raise SystemExit(f"Expected one call for each case and model, not {len(server.moments) / 2}")
                spans.append(max(server.moments) - min(server.moments))
            span, work = statistics.median(spans), f"An agent and three judges {where}, first call to last"
            yield Result(work, f"{span:.2f} s", f"the ideal schedule, {ideal:.2f} s", f"{span / ideal:.2f}x the time")
        server.shutdown()
