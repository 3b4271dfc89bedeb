import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.folder import copy_example
from tests.support.serving import signed_in


@pytest.mark.slow
def test_the_demo_runs_without_docker_and_its_links_open_the_cause(tmp_path, page):
    folder = copy_example(tmp_path)
    environment = os.environ | {"DAGSTER_HOME": str(tmp_path / "home"), "DOCKER_HOST": f"unix://{tmp_path}/no.sock"}
    demo = subprocess.run(
        [sys.executable, "-m", "example_agent.demo"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    assert "local runtime" in demo.stderr
    assert demo.stdout.count("0 undecided") == 3
    [(fixed, broke)] = folder.rows(
        """SELECT count(*) FILTER (two.passed > one.passed), count(*) FILTER (two.passed < one.passed)
        FROM verdicts one JOIN verdicts two USING (case_id)
        WHERE one.evaluation = 'support-agent@1.0.0' AND one.trial = 0 AND two.evaluation = 'support-agent@2.0.0'"""
    )
    assert (fixed, broke) == (13, 7)

    assert "Found in 18 runs of 50." in demo.stdout
    offline, on_site = re.findall(r"(?:file|http)://\S+", demo.stdout)
    page.goto(offline)
    expect(page.locator("#case-refund-15")).to_have_attribute("open", "")
    with signed_in(folder, page) as server:
        page.goto(on_site.replace("http://127.0.0.1:8750", server.url))
        expect(page.locator(".parting header b")).to_have_text(["issue_refund", "check_return_policy"])
