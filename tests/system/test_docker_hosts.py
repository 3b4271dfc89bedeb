"""Engines that are reached by TLS, ssh or a context. Each is the test engine behind a real server on the loopback."""

import asyncio
import getpass
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from everdict_dagster.records.base.errors import SetupError
from tests.support.certificates import loopback_tls
from tests.support.samples import code_judge, outputs
from tests.support.services import absent

# Large both ways, so that frames span many records.
JUDGE = """
import json, sys
print("x" * 500_000)
print(json.dumps({"metric": "judge", "value": 1, "pass": len(json.load(open(sys.argv[1]))["output"]) > 0}))
""" + ("#" * 500_000)


@pytest.fixture
def engine(image, monkeypatch, tmp_path):
    """The test engine's socket, which nothing in the environment names any more."""
    host = os.environ.get("DOCKER_HOST", "")
    if not host.startswith("unix://"):
        absent("set DOCKER_HOST to the test engine's Unix socket")
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    (tmp_path / "docker").mkdir()
    (tmp_path / "docker/config.json").write_text("{}")
    return host


@pytest.fixture
def tls_host(engine, tmp_path):
    context = loopback_tls(tmp_path / "tls")
    context.load_verify_locations(tmp_path / "tls/ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        from_engine, to_engine = await asyncio.open_unix_connection(engine.removeprefix("unix://"))
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, to_engine), copy(from_engine, writer))

    async def serve():
        async with await asyncio.start_server(forward, sock=listener, ssl=context):
            await asyncio.to_thread(done.wait)

    listener, done = socket.create_server(("127.0.0.1", 0)), threading.Event()
    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    done.set()


@pytest.fixture
def ssh_host(engine, tmp_path, monkeypatch):
    sshd, ssh, docker = map(shutil.which, ("sshd", "ssh", "docker"))
    if not (sshd and ssh and docker):
        absent("install sshd, ssh and docker")
    with suppress(PermissionError):
        Path("/run/sshd").mkdir(exist_ok=True)  # which sshd needs if it runs as root
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\n"
        f"PasswordAuthentication no\nMaxStartups 100\nForceCommand {docker} -H {engine} system dial-stdio\n"
    )
    # ssh finds its configuration by the account, whatever HOME says.
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}")
    (tmp_path / "bin").mkdir()
    options = f"-F none -i {key} -o BatchMode=yes -o UserKnownHostsFile={tmp_path}/known"
    (tmp_path / "bin/ssh").write_text(f'#!/bin/sh\nexec {ssh} {options} "$@"\n')
    (tmp_path / "bin/ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    with (tmp_path / "sshd.log").open("w") as log:
        server = subprocess.Popen([sshd, "-D", "-e", "-f", tmp_path / "sshd_config"], stderr=log)
    while server.poll() is None and "listening" not in (tmp_path / "sshd.log").read_text():
        time.sleep(0.02)
    assert server.poll() is None, (tmp_path / "sshd.log").read_text()
    yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
    server.terminate()
    server.wait()


def passes(folder, image, host=None):
    folder.configure(runtimes=[{"id": "far", "dockerHost": host}] if host else [])
    judge = code_judge(JUDGE, image=image, **({"runtime": "far"} if host else {}))
    return folder.suite(judge, concurrency=2).imported(outputs(4)).verdict.passed == 4


def test_a_runtime_behind_tls(folder, image, tls_host, tmp_path, monkeypatch):
    loopback_tls(tmp_path / "other")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "other/ca.pem"))
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path / "other"))
    with pytest.raises(SetupError, match="certificate verify failed"):
        passes(folder, image, tls_host)
    monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path / "tls"))
    assert passes(folder, image, tls_host)


@pytest.mark.slow
def test_a_runtime_behind_ssh(folder, image, ssh_host):
    assert passes(folder, image, ssh_host)


def test_the_current_context_is_used_and_one_that_is_absent_is_named(folder, image, tls_host, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "far")
    with pytest.raises(SetupError, match="context does not exist"):
        passes(folder, image)
    files = ",".join(f"{name}={tmp_path}/tls/{name}.pem" for name in ("ca", "cert", "key"))
    monkeypatch.delenv("DOCKER_CONTEXT")
    for command in (["create", "far", "--docker", f"host={tls_host},{files}"], ["use", "far"]):
        subprocess.run(["docker", "context", *command], check=True, capture_output=True)
    assert passes(folder, image)


class FailingPull(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.answer(200 if self.path.endswith("/version") else 404, {"ApiVersion": "1.44", "message": "No such image"})

    def do_POST(self):
        self.answer(200, {"status": "Pulling"}, {"errorDetail": {"message": "no matching manifest"}})

    def answer(self, status, *entries):
        self.send_response(status)
        self.send_header("transfer-encoding", "chunked")
        self.send_header("connection", "close")
        self.end_headers()
        for chunk in (*(json.dumps(entry).encode() for entry in entries), b""):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


def test_a_pull_that_fails_inside_a_200_is_named_before_the_agent_runs(folder, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), FailingPull) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        folder.agent("def answer(case): return 'yes'", [{"task": "one"}]).suite(code_judge("1", image="some/judge"))
        assert "no matching manifest" in folder.cli("eval", "s", status=2).err
        server.shutdown()
    assert folder.rows("SELECT count(*) FROM runs") == [(0,)]
