"""Real servers on loopback, each for the length of a block."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

from tests.support.processes import answers, free_port, running, wait_until

RUNTIMES = [pytest.param("docker", marks=pytest.mark.service), "local"]
IN_CI = bool(os.environ.get("CI"))  # now, since tests take the variable away
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
S3_USER, S3_SECRET = "test-user", "test-secret"


def program(name):
    debian = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), reverse=True)
    return shutil.which(name) or next(iter(debian), None) or absent(f"{name} is not on PATH")


def succeeds(*command):
    return subprocess.run(list(map(str, command)), **QUIET).returncode == 0


def use_s3(monkeypatch, endpoint, secret=S3_SECRET):
    """For this process and its children, whatever AWS settings the machine has."""
    import s3fs

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": S3_USER,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    return s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)


@contextmanager
def minio():
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "MINIO_ROOT_USER": S3_USER,
        "MINIO_ROOT_PASSWORD": S3_SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    with tempfile.TemporaryDirectory() as home:
        command = (program("minio"), "server", "--address", address, f"{home}/data")
        with running(*command, env=os.environ | settings | {"HOME": home}, **QUIET):
            wait_until(lambda: answers(f"http://{address}/minio/health/cluster"))
            yield f"http://{address}"


@contextmanager
def redis():
    port = free_port()
    with running(program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", **QUIET):
        wait_until(lambda: succeeds(program("redis-cli"), "-p", port, "ping"))
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def postgres():
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        data, options = Path(home, "data"), {"user": user, "cwd": home, **QUIET}
        subprocess.run(
            [program("initdb"), "-N", "-U", "test", "-E", "UTF8", "-A", "trust", data], check=True, **options
        )
        with running(program("postgres"), "-D", data, "-F", "-h", "127.0.0.1", "-p", port, "-k", home, **options):
            wait_until(lambda: succeeds(program("pg_isready"), "-h", "127.0.0.1", "-p", port, "-U", "test"))
            yield f"postgresql+psycopg2://test@127.0.0.1:{port}/postgres"


def absent(reason):
    """In CI every real part must be there."""
    (pytest.fail if IN_CI else pytest.skip)(reason)


def containers_of(pid):
    found = docker.from_env().api.containers(all=True, filters={"label": "everdict.owner"})
    return [container for container in found if container["Labels"]["everdict.owner"].endswith(f":{pid}")]


def screenshot(page, name):
    if target := os.environ.get("EVERDICT_TEST_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(target, f"{name}.png"))
