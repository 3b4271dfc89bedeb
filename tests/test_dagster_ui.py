"""A real `dagster dev`, with its daemon, driven through a browser."""

import os
import sys
from pathlib import Path

import pytest
from conftest import answers, free_port, running, screenshot, wait_until
from playwright.sync_api import expect
from test_example import copy_example


@pytest.fixture
def example(tmp_path):
    return copy_example(tmp_path)


@pytest.fixture
def ui(example):
    port = free_port()
    command = (Path(sys.executable).with_name("dagster"), "dev", "--port", port)
    environment = os.environ | {"DAGSTER_HOME": str(example.path / "home"), "EVERDICT_RUNTIME": "local"}
    with running(*command, cwd=example.path, env=environment):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/server_info"), 120)
        yield f"http://127.0.0.1:{port}"


def test_a_scorecard_is_materialized_by_clicking(example, ui, page):
    page.goto(f"{ui}/locations/example_agent.definitions/jobs/support_evaluate")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition or create one").click()
    page.get_by_text("support-agent@2.0.0").first.click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch 1 run").click()
    wait_until(lambda: example.rows("FROM scorecards"), 120)

    page.goto(f"{ui}/assets/support/scorecard?view=partitions&partition=support-agent@2.0.0")
    page.get_by_text("[Show Markdown]").first.click()
    expect(page.get_by_text("38 passed, 12 failed, 0 undecided")).to_be_visible()
    expect(page.get_by_role("cell", name="judge:milestones:milestone:issue_refund")).to_be_visible()
    screenshot(page, "scorecard")
