"""Did the agent take each step that the case calls for? Shows where a run broke.

A milestone's id is the name of a tool that must succeed, or `no_<tool>` for one that must not be called.
"""

import json
import sys
from pathlib import Path

context = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
trace = context["trace"]

called = {event["id"]: event["name"] for event in trace if event["kind"] == "tool_call"}
succeeded = {called[event["id"]] for event in trace if event["kind"] == "tool_result" and event["ok"]}


def reached(milestone: str) -> bool:
    if milestone.startswith("no_"):
        return milestone.removeprefix("no_") not in called.values()
    return milestone in succeeded


def score(metric: str, passed: bool, detail: str | None = None) -> dict[str, object]:
    return {"graderId": "milestones", "metric": metric, "value": int(passed), "pass": passed, "detail": detail}


milestones = context["case"].get("milestones", [])
missed = [milestone["description"] for milestone in milestones if not reached(milestone["id"])]
overall = score("judge", not missed, f"Missed: {missed[0]}" if missed else None)
print(json.dumps([overall, *(score(f"judge:milestone:{step['id']}", reached(step["id"])) for step in milestones)]))
