"""A real `dagster dev`, with its daemon, driven through a browser."""

import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.folder import copy_example
from tests.support.processes import answers, free_port, running, wait_until
from tests.support.services import screenshot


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


def test_materializing_a_schedule_and_a_backfill(example, ui, page):
    jobs = f"{ui}/locations/example_agent.definitions/jobs"
    page.goto(f"{jobs}/support_evaluate")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition or create one").click()
    page.get_by_text("support-agent@1.0.0").first.click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch 1 run").click()
    wait_until(lambda: example.rows("FROM scorecards"), 120)

    def reconfigure(change):
        config = yaml.safe_load((example.path / "everdict.yaml").read_text())
        change(config)
        example.configure(**config)
        page.goto(f"{ui}/deployment/locations")
        page.get_by_text("Reload", exact=True).click()
        expect(page.get_by_text("Code location reloaded")).to_be_visible()

    reconfigure(lambda config: config["suites"][0].update(schedule={"cron": "* * * * *"}))
    [(nightly,), *_] = wait_until(
        lambda: example.rows("SELECT evaluation FROM scorecards WHERE decision = 'block'"), 180
    )
    page.goto(f"{ui}/locations/example_agent.definitions/schedules/support_schedule")
    expect(page.get_by_text("1 run requested").first).to_be_visible()
    screenshot(page, "schedule")

    def raise_a_version(config):
        del config["suites"][0]["schedule"]
        config["judges"][0]["version"] = "2.0.0"

    reconfigure(raise_a_version)
    page.goto(f"{ui}/assets/support/scorecard?view=checks&checkDetail=scored_by_current_judges")
    expect(page.get_by_text("evaluations lack scores of the current judges").first).to_be_visible()
    screenshot(page, "pending")
    page.goto(f"{jobs}/support_rejudge")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("All", exact=True).click()
    page.get_by_role("button", name=re.compile("Launch (backfill|1 run)")).click()
    wait_until(
        lambda: example.rows("SELECT count(*) FROM scorecards WHERE scorecard LIKE '%answer%2.0.0%steps%'")[0][0] >= 2,
        180,
    )
    page.goto(f"{ui}/runs")
    expect(page.get_by_text("In progress (0)")).to_be_visible(timeout=120_000)
    expect(page.get_by_text("Backfill", exact=True)).to_be_visible()
    screenshot(page, "backfill")

    page.goto(f"{ui}/assets/support/scorecard?view=partitions&partition={nightly}")
    page.get_by_text("[Show Markdown]").first.click()
    expect(page.get_by_text("Gate: block. Critical cases broke")).to_be_visible()
    expect(page.get_by_role("img", name="Pass rate over time")).to_be_visible()
    screenshot(page, "scorecard")
