import asyncio
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.folder import EVERDICT
from tests.support.processes import wait_until
from tests.support.samples import MATCH, outputs
from tests.support.serving import serving

pytestmark = pytest.mark.slow  # each test starts a server

RUN = {"suite": "s", "evaluation": "e", "caseId": "c0"}
WHO_AM_I = 'import json, os; print(json.dumps({"metric": "judge", "value": os.getuid(), "pass": True}))'
JUDGE = {"kind": "code", "id": "remote", "version": "1.0.0", "language": "python", "code": WHO_AM_I}


@pytest.fixture
def server(folder, provider):
    folder.configure(runtime="local").suite(MATCH).imported([row | {"expected": "answer 1"} for row in outputs(12)])
    with serving(folder) as started:
        yield started


def test_every_route_needs_a_live_token_and_its_role(folder, server):
    assert (server.url.startswith("http://127.0.0.1:"), "/ui/sign-in?token=evd_" in server.second_line) == (True, True)
    viewer, paths = server.client("vic", "viewer"), httpx2.get(f"{server.url}/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method in methods:
            assert httpx2.request(method, server.url + path).status_code == 401
            assert (viewer.request(method, path).status_code == 403) == (method != "get"), path
    assert httpx2.post(f"{server.url}/mcp", json={}).status_code == 401
    assert server.client().post("/judge-classes", json={"name": "x", "weight": 2}).status_code == 403
    assert server.client("root", "admin").post("/judge-classes", json={"name": "x", "weight": 2}).status_code == 201

    made = folder.json("token", "create", "temp")
    assert not any(
        made["token"].encode() in file.read_bytes() for file in (folder.path / ".everdict").rglob("*.parquet")
    )
    folder.cli("token", "revoke", made["id"])
    assert httpx2.get(f"{server.url}/judges", headers={"authorization": f"Bearer {made['token']}"}).status_code == 401


def test_an_apps_judgments_through_to_a_judged_set(server):
    app = server.client("shop", service=True)
    made = app.post("/judgments", json=RUN | {"verdict": "yes", "participantId": "user-7"}).json()
    assert (made["assertedBy"], made["participantId"]) == ({"kind": "service", "id": "shop"}, "user-7")
    assert (
        "assertedBy"
        in app.post("/judgments", json=RUN | {"verdict": "no", "assertedBy": "boss"}).json()["error"]["message"]
    )
    assert [one["id"] for one in app.get("/judgments", params={"participantId": "user-7"}).json()["data"]] == [
        made["id"]
    ]
    assert app.get(f"/judgments/{made['id']}").json()["run"]["output"] == "answer 0"
    assert app.post("/judged-sets/gold/versions/from-judgments", json={"suite": "s"}).json()["cases"] == 1
    assert (
        app.get("/judged-sets/gold/versions/latest/cases").json()["data"][0]["judged"]["outputs"][0]["items"][0]["yes"]
        == 1
    )
    assert app.get("/suites/s/evaluations/e/scorecard").json()["verdict"]["passed"] == 1
    assert app.get("/suites/s/comparison", params={"baseline": "e", "candidate": "e"}).json()["decision"] == "pass"
    assert app.get("/suites/s/comparison", params={"baseline": "everdict.yaml", "candidate": "e"}).status_code == 404
    assert server.client("other").delete(f"/judgments/{made['id']}").status_code == 403
    assert app.delete(f"/judgments/{made['id']}").json() == {"unregistered": True}


def test_workspaces_are_apart_and_fall_back_on_shared(folder, server):
    ours, theirs = server.client(), server.client(workspace="other")
    judgment = ours.post("/judgments", json=RUN | {"verdict": "yes"}).json()
    ours.post("/rubrics", json={"id": "r", "version": "1", "text": "Ours"})
    for path in (
        f"/judgments/{judgment['id']}",
        "/rubrics/r/versions/1",
        "/judges/match/versions/latest",
        "/suites/s/evaluations/e/scorecard",
    ):
        assert (ours.get(path).status_code, theirs.get(path).status_code) == (200, 404), path
    assert theirs.post("/judgments", json={"runId": judgment["runId"], "verdict": "no"}).status_code == 404

    folder.cli("judge", "register", "match", "--workspace", "_shared")
    assert [(one["id"], one["owner"]) for one in theirs.get("/judges").json()] == [("match", "_shared")]
    assert theirs.put("/judges/match/versions/1.0.0/tags", json={"tags": ["x"]}).status_code == 422
    theirs.post("/judges", json=JUDGE | {"id": "match", "version": "0.1.0"})
    assert theirs.get("/judges/match/versions/latest").json()["version"] == "0.1.0"
    assert theirs.put("/judges/match/versions/latest/tags", json={"tags": [" a ", "", "a"]}).json()["versionTags"] == [
        "a"
    ]
    assert theirs.post("/judges", json=JUDGE | {"id": "match", "version": "0.1.0", "code": "1"}).status_code == 409


def test_an_idempotency_key_replays_only_what_took_effect(folder, server):
    client, key = server.client(), {"idempotency-key": "k"}
    assert client.post("/judgments", json=RUN | {"verdict": "perhaps"}, headers=key).status_code == 422
    with ThreadPoolExecutor(4) as pool:
        replies = list(
            pool.map(lambda _: client.post("/judgments", json=RUN | {"verdict": "yes"}, headers=key), range(4))
        )
    client.post("/judgments", json=RUN | {"verdict": "no"})
    replies.append(client.post("/judgments", json=RUN | {"verdict": "yes"}, headers=key))
    assert {(reply.status_code, reply.content) for reply in replies} == {(201, replies[0].content)}
    assert folder.rows("SELECT verdict FROM judgments") == [("no",)]
    assert client.post("/judgments", json=RUN | {"verdict": "no"}, headers=key).status_code == 409


def test_a_bad_body_is_a_4xx_that_names_the_field(server):
    client = server.client()
    for content, status, told in [
        (b'{"runId": "x", "verdict": "yes", "item": {"key": "k", "rank": -1}}', 422, "item.rank"),
        (b'{"runId": "x"}', 422, "'verdict' is missing"),
        (b'{"runId": "x", "verdict": "no", "reason": "' + b"x" * 4001 + b'"}', 422, "reason"),
        (b"[]", 422, "body"),
        (b"", 422, "body"),
        (b'{"runId": "\\ud83d"}', 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b" " * (2 << 20), 413, "1 MiB"),
    ]:
        reply = client.post("/judgments", content=content, headers={"content-type": "application/json"})
        assert (reply.status_code, told in reply.json()["error"]["message"]) == (status, True), reply.text


def test_a_judge_that_is_sent_cannot_reach_beyond_what_the_operator_set_up(server):
    client, model = server.client(), {"kind": "model", "id": "j", "version": "1", "rubric": "r"}
    for spec, field in [
        (JUDGE | {"code": None, "path": "everdict.yaml"}, "path"),
        (JUDGE | {"network": True}, "network"),
        (JUDGE | {"runtime": "local"}, "runtime"),
        (JUDGE | {"image": "postgres"}, "image"),
        (JUDGE | {"model": "gpt-4o"}, "model"),
        (model | {"model": {"ref": "m", "baseUrl": "http://127.0.0.1:1"}}, "baseUrl"),
        (model | {"model": "m", "apiKeySecret": "HOME"}, "apiKeySecret"),
        ({"kind": "harness", "id": "j", "version": "1", "harness": "agent"}, "kind"),
    ]:
        for path, body in (("/judges", spec), ("/judges/try", {"judge": spec})):
            reply = client.post(path, json=body)
            assert (reply.status_code, field in reply.text) == (422, True), reply.text
    assert client.post("/judges/preview", json={"judge": "everdict.yaml"}).status_code == 404
    assert client.post("/judges/try", json={"judge": model | {"model": "m"}}).json()["scores"][0]["passed"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_mcp_client_registers_and_tries_a_judge_in_docker(folder, server, image, transport):
    paths = httpx2.get(f"{server.url}/openapi.json").json()["paths"]

    async def session():
        authorized = httpx2.AsyncClient(headers={"authorization": f"Bearer {server.token()}"}, timeout=60)
        over_http = streamable_http_client(f"{server.url}/mcp", http_client=authorized)
        over_stdio = StdioServerParameters(command=EVERDICT, args=["mcp"], cwd=folder.path, env=dict(os.environ))
        async with Client(over_http if transport == "http" else over_stdio) as client:
            tools = {tool.name for tool in (await client.list_tools()).tools}
            assert tools == {operation["operationId"] for methods in paths.values() for operation in methods.values()}
            assert not (await client.call_tool("create_judge", {"judge": JUDGE | {"image": image}})).is_error
            got = await client.call_tool("get_judge", {"name": "remote", "version": "latest"})
            assert got.structured_content == server.client().get("/judges/remote/versions/latest").json()
            assert (await client.call_tool("create_judge_class", {"name": "x", "weight": 1})).is_error
            return (await client.call_tool("try_judge", {"judge": "remote", "caseId": "c3"})).structured_content

    assert asyncio.run(session())["scores"][0]["value"] == 65534
    folder.open().rejudge("s", judges=["remote"])
    assert folder.rows("SELECT DISTINCT value FROM scores WHERE judge_id = 'remote'") == [(65534,)]


def test_schemathesis_finds_no_server_error(folder, server):
    known = 'parameters = {suite = "s", evaluation = "e", baseline = "e", candidate = "e", version = "latest"}'
    folder.write("schemathesis.toml", known)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        "--checks=not_a_server_error",
    ]
    options = [
        "--seed=1",
        "--max-examples=15",
        "--phases=coverage,fuzzing",
        "--exclude-operation-id=try_judge",
        "--suppress-health-check=all",
    ]
    token = f"--header=Authorization: Bearer {server.token('fuzz', 'admin')}"
    done = subprocess.run([*command, *options, token], cwd=folder.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


def test_after_kill_9_every_acknowledged_judgment_is_there(folder, server):
    client, acknowledged = server.client(), []

    def write(writer):
        for n in itertools.count():
            try:
                reply = client.post("/judgments", json=RUN | {"verdict": "yes", "participantId": f"{writer}-{n}"})
            except httpx2.TransportError:
                return
            acknowledged.append(reply.raise_for_status().json()["id"])

    with ThreadPoolExecutor(16) as pool:
        writers = [pool.submit(write, writer) for writer in range(16)]
        try:
            wait_until(lambda: len(acknowledged) > 200)
        finally:
            server.process.kill()
    assert [writer.result() for writer in writers] == [None] * 16
    assert set(acknowledged) <= {stored for (stored,) in folder.rows("SELECT id FROM judgments")}


def test_calibration_takes_a_split(server):
    viewer = server.client("vic", "viewer")
    assert viewer.get("/suites/s/calibration", params={"split": "dev"}).json()["split"] == "dev"
    assert viewer.get("/suites/s/calibration", params={"split": "nope"}).is_client_error
