import os
import subprocess
import sys

import pytest

from tests.support.folder import copy_example


@pytest.mark.slow
def test_the_demo_runs_without_docker_and_version_2_both_fixes_and_breaks(tmp_path):
    folder = copy_example(tmp_path)
    environment = os.environ | {"DAGSTER_HOME": str(tmp_path / "home"), "DOCKER_HOST": f"unix://{tmp_path}/no.sock"}
    demo = subprocess.run(
        [sys.executable, "-m", "example_agent.demo"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert demo.returncode == 0, demo.stderr
    assert "local runtime" in demo.stderr
    assert demo.stdout.count("0 undecided") == 2
    [(fixed, broke)] = folder.rows(
        """SELECT count(*) FILTER (two.passed > one.passed), count(*) FILTER (two.passed < one.passed)
        FROM verdicts one JOIN verdicts two USING (case_id) WHERE one.evaluation < two.evaluation"""
    )
    assert fixed > 5
    assert broke > 5
