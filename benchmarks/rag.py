"""The model calls of a five-metric RAG suite, against Ragas and DeepEval on the same rows."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import HERE, Result, peer_python, timed, timed_import, write_rows

ROWS, PASSAGES = 20, 3
RUBRICS = ("correctness", "faithfulness", "answer-relevance", "context-precision", "context-recall")
_SCALARS = {"number": 1, "integer": 1, "boolean": True, "null": None}


def instance_of(schema: dict[str, Any], root: dict[str, Any], name: str = "") -> object:
    """A favourable reply that fits the schema. Each list has one item, which keeps the peers' calls at their fewest."""
    if "$ref" in schema:
        return instance_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root, name)
    if "anyOf" in schema:
        return instance_of(schema["anyOf"][0], root, name)
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {key: instance_of(inner, root, key) for key, inner in schema["properties"].items()}
    if schema["type"] == "array":
        return [instance_of(schema["items"], root, name)]
    return 0 if name == "noncommittal" else _SCALARS.get(schema["type"], "yes")


def schema_in(request: dict[str, Any]) -> Any:
    """Ragas asks in its system prompt, and the others in `response_format`, but for DeepEval's GEval."""
    if request.get("logprobs"):
        return {"type": "object", "properties": {"reason": {"type": "string"}, "score": {"enum": [10]}}}
    if named := request.get("response_format", {}).get("json_schema"):
        return named["schema"]
    prompt = request["messages"][0]["content"]
    return json.JSONDecoder().raw_decode(prompt, prompt.index("{"))[0]


class CountingModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Call)
        self.seen: list[tuple[str, int]] = []

    def take_counts(self) -> Counter[str]:
        seen, self.seen = self.seen, []
        return Counter(kind for kind, _ in seen) + Counter(characters=sum(size for _, size in seen))


class Call(BaseHTTPRequestHandler):
    server: CountingModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        usage = {"prompt_tokens": 500, "completion_tokens": 25, "total_tokens": 525}
        reply: dict[str, object] = {"id": "mock", "created": 0, "model": request["model"], "usage": usage}
        if self.path.endswith("/embeddings"):
            self.server.seen.append(("embeddings", 0))
            count = len(request["input"]) if isinstance(request["input"], list) else 1
            reply["data"] = [{"index": number, "embedding": [1.0, 0.0]} for number in range(count)]
        else:
            self.server.seen.append(("calls", len(json.dumps(request["messages"]))))
            schema = schema_in(request)
            message = {"role": "assistant", "content": json.dumps(instance_of(schema, schema))}
            reply["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: object) -> None:
        pass


def row(number: int) -> dict[str, object]:
    return {
        "task": f"Where is parcel {number}?",
        "output": f"Parcel {number} is at depot {number}.",
        "expected": f"At depot {number}.",
        "contexts": [f"Parcel {number + offset} reached depot {number + offset}." for offset in range(PASSAGES)],
    }


def write_suite(folder: Path, url: str) -> None:
    judge = {"version": "1", "kind": "model", "model": {"ref": "m"}}
    config = {
        "models": [{"id": "m", "version": "1", "provider": "openai", "model": "gpt-4o-mini", "baseUrl": url}],
        "judges": [{"id": name, "rubric": {"id": f"everdict.{name}"}, **judge} for name in RUBRICS],
        "suites": [{"id": "s", "judges": RUBRICS}],
    }
    (folder / "everdict.yaml").write_text(json.dumps(config))


def rag_calls(folder: Path) -> Iterator[Result]:
    rows = write_rows(folder / "rows.jsonl", map(row, range(ROWS)))
    with CountingModel() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_suite(folder, url := f"http://127.0.0.1:{server.server_port}/v1")
        timed_import(folder, rows, ROWS, repeats=1)
        ours = server.take_counts()
        for name, label, *options in (
            ("Ragas", "Ragas"),
            ("DeepEval", "DeepEval"),
            ("DeepEval", "DeepEval without reasons", "--no-reasons"),
        ):
            command = [peer_python(name), HERE / f"peers/rag_with_{name.lower()}.py", rows, url, *options]
            if (printed := timed(command, folder, repeats=1).stdout).split()[-1] != str(ROWS):
                raise SystemExit(f"Expected {ROWS} scored rows from {name}, not {printed[-200:]}")
            theirs = server.take_counts()
            embeddings = f" and {theirs['embeddings']} for embeddings" if theirs["embeddings"] else ""
            yield Result(
                f"Five RAG metrics on {ROWS} rows of {PASSAGES} passages",
                f"{ours['calls']} calls, {ours['characters']:,} characters",
                f"{label} {theirs['calls']} calls{embeddings}, {theirs['characters']:,} characters",
                f"{ours['calls'] / theirs['calls']:.2f}x the calls",
            )
        server.shutdown()
