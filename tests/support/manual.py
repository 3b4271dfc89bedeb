"""The manual's pages and schema, and a model that stands in for those which its examples name."""

import json
import re
from dataclasses import dataclass

from tests.support.folder import ROOT
from tests.support.provider import PASS
from tests.support.tool_model import responses

PAGES = sorted((ROOT / "docs").glob("*.md"))


SCHEMA = json.loads((ROOT / "docs/everdict.schema.json").read_text())

_BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(sh|python|sql|yaml|csv)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_NAMING_COMMENT = re.compile(r"# (\S+\.(?:py|yaml))\n")


@dataclass
class Example:
    language: str
    text: str
    file: str | None
    """Named by its first line. CSV has no comments, so the sentence before it ends with the name."""


def examples(page):
    found = []
    for before, language, text in _BLOCK.findall(page):
        named = _NAMING_COMMENT.match(text)
        found.append(Example(language, text, before if language == "csv" else named and named[1]))
    return found


def stand_in(call):
    """As the tutorial's agent, it looks the order up and repeats what it finds. As a judge, it approves."""
    if call.path.endswith("/responses"):
        turns = call.body["input"]
        order = re.search(r"A\d{4}", json.dumps([turn for turn in turns if turn.get("role") == "user"]), re.IGNORECASE)
        found = turns[-1].get("output")
        return responses(call.body["model"], {"order_id": order[0]}, found, tool=call.body["tools"][0]["name"])[0]
    form = call.body.get("response_format", {}).get("json_schema") or call.body.get("output_config", {}).get("format")
    return json.dumps(_filled(form["schema"])) if form else PASS


def _filled(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: _filled(part) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [_filled(schema["items"])]
    return {"string": "Fine.", "boolean": True, "number": 1, "integer": 1}[schema["type"]]
