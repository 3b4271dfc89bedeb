"""Runs for people to judge."""

from tests.support.samples import MATCH, outputs

RUN = {"suite": "s", "evaluation": "e", "case_id": "c0"}


def import_runs_to_judge(folder):
    listed = {"id": "list", "output": {"hits": [{"id": 7, "title": "a"}, "plain"], "ads": [{"id": 7}]}}
    folder.suite(MATCH).imported([*outputs(4), listed, {"id": "-1", "task": "=2+2", "output": "@x"}])
    return folder.open().judgments
