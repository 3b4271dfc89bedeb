"""A Node judge gives the same result in a V8 context as in a `node` of its own, and sees no other case in either."""

import asyncio
import json
import shutil

import pytest

from everdict_dagster.sandbox.box import BoxSpec, Command
from everdict_dagster.sandbox.containers import DockerRuntime
from everdict_dagster.sandbox.local import LocalRuntime
from everdict_dagster.sandbox.pool import Pool
from tests.support.services import RUNTIMES

pytestmark = pytest.mark.slow

FS = 'import fs from "node:fs";'
ANSWERED = [
    FS + 'console.log(JSON.parse(fs.readFileSync(process.argv[2])).a, 1.5, true, null); console.error("%d")',
    'import * as fs from "fs"; import { argv, stdout } from "node:process";'
    'stdout.write(fs.readFileSync(argv.slice(2)[0], { encoding: "utf-8" }) + typeof fs.rmSync + fs.constructor)',
    'import { readFile } from "fs/promises"; readFile(process.argv[2]).then((read) => console.log(read.toString()));'
    'await 0; console.log("first", (1234.5).toLocaleString(), new Date(0).toString(), this)',
    'try { console.log("a"); process.exit(0) } catch { console.log("b") } finally { console.log("c") }',
    'console.log((() => {}).constructor("return new Uint8Array(2).length")())',
    'try { JSON.parse("{") } catch (error) { console.log(error.message, error instanceof SyntaxError) }',
]
DECLINED = [
    "try { setTimeout(() => {}) } catch {}",
    "console.log(typeof Buffer)",
    "console.log(process.env.HOME)",
    'import { env } from "process"; console.log("HOME" in env)',
    'import { execSync } from "node:child_process"',
    'try { await import("node:os") } catch {}',
    FS + 'try { fs.readFileSync("other") } catch {}',
    FS + "console.log(fs.readFileSync(process.argv[2]).length)",
    'import { existsSync } from "fs"; try { existsSync("x") } catch {}',
    "console.log({ a: 1 })",
    'console.log("%d", 1)',
    "console.log(-0)",
    "console.log(new Error().stack)",
    'console.log("fine"); process.exitCode = 1',
    'console.log("fine"); process.exit(3)',
    'console.log("fine"); throw undefined',
    'console.log("fine"); Promise.reject(new Error())',
    'console.log("fine"); await new Promise(() => {})',
    'console.log("fine"); Promise.resolve().then(() => { while (true); })',
    FS + "Promise.reject(1); await fs.promises.readFile(process.argv[2]); process.exit(0)",
    "not JavaScript",
]


def command(script):
    files = {"judge.mjs": script.encode(), "c.json": '{"a": "né😀"}'.encode()}
    return Command(["node", "judge.mjs", "c.json"], 0.1 if "while (true)" in script else 60, files)


async def outcomes(runtime, spec, scripts):
    pool = Pool(runtime, spec)
    try:
        return [await pool.run(command(script)) for script in scripts]
    finally:
        await pool.close()


@pytest.mark.parametrize("where", RUNTIMES)
def test_a_context_prints_what_node_would_or_declines(request, where):
    if where == "local" and not shutil.which("node"):
        pytest.skip("node is not installed")
    runtime, image = (LocalRuntime(), None) if where == "local" else (DockerRuntime(), request.getfixturevalue("image"))
    tried = asyncio.run(outcomes(runtime, BoxSpec(image, node_contexts=True), DECLINED + ANSWERED))
    assert {script: outcome.stopped for script, outcome in zip(DECLINED, tried, strict=False)} == dict.fromkeys(
        DECLINED, "declined"
    )
    assert tried[len(DECLINED) :] == asyncio.run(outcomes(runtime, BoxSpec(image), ANSWERED))


def test_a_context_keeps_nothing_of_the_one_before(image):
    script = """
        import * as fs from "fs";
        const marked = [Object.prototype, JSON, Math.max, fs.readFileSync, console.log, process.argv];
        console.log(marked.some((thing) => thing.mark), RegExp.$1 + "|" + Math.random());
        for (const thing of marked) thing.mark = true;
        /(mark)/.test("mark");
    """
    printed = [
        one.stdout.split("|")
        for one in asyncio.run(outcomes(DockerRuntime(), BoxSpec(image, node_contexts=True), [script] * 3))
    ]
    assert [seen for seen, _ in printed] == ["false "] * 3
    assert len({random for _, random in printed}) == 3


def test_cases_that_need_a_process_get_one_and_cost_no_other(folder, image):
    code = """
        import fs from "node:fs";
        const { id } = JSON.parse(fs.readFileSync(process.argv[2], "utf8")).case;
        let detail = "plain";
        if (id === "hang") while (true);
        if (id === "memory") for (const kept = []; ; ) kept.push(new Array(1e7).fill(0.5));
        if (id === "exit") process.exit(3);
        if (id.startsWith("messy")) {
          const processes = fs.readdirSync("/proc").filter((name) => /^[0-9]+$/.test(name)).length;
          detail = [globalThis.mark, process.env.MARK, fs.existsSync("/tmp/mark"), processes, fs.readdirSync(".")];
          globalThis.mark = process.env.MARK = "1";
          process.chdir("/tmp");
          fs.writeFileSync("mark", "");
          setInterval(() => console.log("late"), 50);
        }
        console.log(JSON.stringify({ metric: "judge", value: 1, pass: true, detail }));
        process.exit(0);
    """
    names = [
        name for n, odd in enumerate(["messy1", "hang", "memory", "exit", "messy2"]) for name in (odd, f"plain{n}")
    ]
    judge = {
        "id": "q",
        "kind": "code",
        "language": "node",
        "code": code,
        "image": image,
        "timeoutSec": 1.5,
        "memoryMb": 200,
    }
    folder.suite(judge, concurrency=3).imported([{"id": name, "task": "t", "output": "o"} for name in names])
    told = dict(folder.rows("SELECT case_id, detail FROM scores"))
    assert [told[f"plain{n}"] for n in range(5)] == ["plain"] * 5
    fresh = [None, None, False, 2, ["judge-context.json", "judge.mjs"]]
    assert json.loads(told["messy1"]) == json.loads(told["messy2"]) == fresh
    assert "did not finish in 1.5 s" in told["hang"]
    assert "exited with status 3" in told["exit"]
    assert folder.rows("SELECT status FROM scores WHERE case_id = 'memory'") == [("unmeasured",)]
