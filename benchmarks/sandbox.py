"""Code judges in Docker, against one container for each case."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import docker
from harness import Result, answers, timed_import, write_project, write_rows
from models import binding, mock_provider

CASES = 2000
SAMPLED = 20
IMAGE = os.environ.get("EVERDICT_TEST_IMAGE", "everdict-judge:1")

PYTHON = """
import json, sys
context = json.load(open(sys.argv[1]))
passed = context["case"]["expected"] in context["output"]
print(json.dumps({"graderId": "j", "metric": "judge", "value": int(passed), "pass": passed}))
"""
WITH_SDK = """
import json, os, sys
from openai import OpenAI
messages = [{"role": "user", "content": json.load(open(sys.argv[1]))["output"]}]
reply = OpenAI().chat.completions.create(model=os.environ["EVERDICT_JUDGE_MODEL"], messages=messages)
passed = json.loads(reply.choices[0].message.content)["pass"]
print(json.dumps({"graderId": "j", "metric": "judge", "value": int(passed), "pass": passed}))
"""
NODE = """
import { readFileSync } from "node:fs";
const context = JSON.parse(readFileSync(process.argv[2], "utf8"));
const pass = context.output.includes(context.case.expected);
console.log(JSON.stringify({ graderId: "j", metric: "judge", value: Number(pass), pass }));
"""
NODE_WITH_CRYPTO = 'import { createHash } from "node:crypto";' + NODE + 'createHash("sha256").update(context.output);'
"""It needs more than a V8 context has, and so a process for each case."""


def container_per_case(
    language: str, script: str, *, network: str = "none", env: dict[str, str] | None = None
) -> float:
    """Cases a second, one after another, each in a new container that is then removed."""
    client = docker.from_env()
    program = "python3 judge.py" if language == "python" else "node judge.mjs"
    shell = f'printf %s "$SCRIPT" > {program.split()[1]}; printf %s "$CONTEXT" > c.json; exec {program} c.json'
    started = time.perf_counter()
    for row in answers(SAMPLED):
        given = {"SCRIPT": script, "CONTEXT": json.dumps({"case": row, "output": row["output"]}), **(env or {})}
        printed = client.containers.run(
            IMAGE, ["sh", "-c", shell], environment=given, working_dir="/tmp", network_mode=network, remove=True
        )
        if not json.loads(printed)["pass"]:
            raise SystemExit(f"The judge did not pass: {printed}")
    return SAMPLED / (time.perf_counter() - started)


def against_containers(work: str, cases: int, seconds: float, slow: float) -> Result:
    rate = cases / seconds
    return Result(
        work,
        f"{seconds:.2f} s, {rate:.0f} a second",
        f"a container per case: {slow:.2f} a second",
        f"{rate / slow:.0f}x",
    )


def code_judges(folder: Path) -> Iterator[Result]:
    for language, script, cases, kind in (
        ("python", PYTHON, CASES, ""),
        ("node", NODE, CASES // 10, ""),
        ("node", NODE_WITH_CRYPTO, CASES // 10, " that each need a process"),
    ):
        rows = write_rows(folder / "rows.jsonl", answers(cases))
        write_project(folder, {"kind": "code", "language": language, "code": script, "image": IMAGE})
        ours = timed_import(folder, rows, cases)
        work = f"{cases:,} {language.title()} judgments in Docker{kind}"
        yield against_containers(work, cases, ours.seconds, container_per_case(language, script))


def relayed_judges(folder: Path) -> Iterator[Result]:
    rows = write_rows(folder / "rows.jsonl", answers(CASES))
    with mock_provider(0) as url:
        judge = {"kind": "code", "language": "python", "code": WITH_SDK, "image": IMAGE, "model": {"ref": "m"}}
        write_project(folder, judge, suite={"concurrency": 64}, models=[binding(url)])
        ours = timed_import(folder, rows, CASES, repeats=1)
        direct = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "EVERDICT_JUDGE_MODEL": "gpt-4o-mini"}
        slow = container_per_case("python", WITH_SDK, network="host", env=direct)
    yield against_containers(f"{CASES:,} Python judgments that call a model through its SDK", CASES, ours.seconds, slow)
