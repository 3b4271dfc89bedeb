import gc
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

from tests.support.folder import ROOT, Folder
from tests.support.provider import KEY, Provider
from tests.support.services import absent, minio, screenshot

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SERVICE_FIXTURES = {"image", "page", "s3_endpoint", "model_url"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVICE_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.service)


def pytest_configure():
    gc.set_threshold(300_000)  # as the command does: importing makes many objects and little garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or threads spin in each process that imports NumPy


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that was imported


def pytest_runtest_logfinish():
    gc.collect(1)  # each project that a test opened holds DuckDB's threads until it is collected


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("EVERDICT_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        absent("the public test data is not beside the checkout; set EVERDICT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def image():
    """An image with python3, node and both model SDKs, on a running engine."""
    if not (name := os.environ.get("EVERDICT_TEST_IMAGE")):
        absent("set EVERDICT_TEST_IMAGE to an image made by `everdict image bake`")
    return name


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for variable in ("EVERDICT_RUNTIME", "CI"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("everdict_dagster.providers.failures.FIRST_WAIT_SECONDS", 0.005)
    return Folder(tmp_path)


@pytest.fixture
def page():
    """Headless Chromium, which can reach only this machine."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        absent("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        opened = browser.new_page(viewport={"width": 1440, "height": 900})
        opened.set_default_timeout(40_000)
        yield opened
        screenshot(opened, "last")
        browser.close()


@pytest.fixture
def provider(folder, monkeypatch):
    """A mock provider, bound in the project as the model `m`."""
    monkeypatch.setenv("TEST_KEY", KEY)
    with Provider() as server:
        folder.configure(models=[server.binding()])
        yield server
        server.shutdown()


@pytest.fixture
def batch_provider(folder, monkeypatch):
    """As `provider`, with batch endpoints."""
    from tests.support.batch_provider import BatchProvider

    monkeypatch.setenv("TEST_KEY", KEY)
    with BatchProvider() as server:
        folder.configure(models=[server.binding()])
        yield server
        server.shutdown()


@pytest.fixture
def instance():
    import dagster

    # SQLite makes, syncs and removes a file for each event, which on a disk is a fifth of these tests' time.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with TemporaryDirectory(dir=memory) as home, dagster.instance_for_test(temp_dir=home) as made:
        yield made


@pytest.fixture(scope="session")
def model_url():
    if not (url := os.environ.get("EVERDICT_TEST_MODEL_URL")):
        absent("set EVERDICT_TEST_MODEL_URL to a server that speaks both protocols")
    return url


@pytest.fixture(scope="module")
def s3_endpoint():
    with minio() as url:
        yield url
