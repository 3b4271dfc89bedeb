"""The evidence that a suite's selectors pick from a run's spans."""

import base64
import re

from everdict_dagster.importers.traces import artifacts
from everdict_dagster.importers.traces.runs import Notes, end_with
from everdict_dagster.importers.traces.spans import Tree
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.specs.trace_mapping import PATH_STEP, Selector, TraceMapping

_DATA_URI = re.compile(r"data:(image/[\w.+-]+);base64,(.+)", re.DOTALL)
_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]{256,}={0,2}\s*")


def select(selectors: list[Selector], tree: Tree) -> str | None:
    for selector in selectors:
        for span in tree.spans if selector.pick == "first" else reversed(tree.spans):
            if (value := _at_path(span.first(selector.key), selector.path or "")) is not None:
                return as_text(value)
    return None


def _at_path(value: Json, path: str) -> Json:
    for name, index in PATH_STEP.findall(path):
        value = decoded(value)
        if name:
            value = value.get(name) if isinstance(value, dict) else None
        else:
            value = value[int(index)] if isinstance(value, list) and int(index) < len(value) else None
    return value


def gather(run: Run, tree: Tree, mapping: TraceMapping, notes: Notes) -> None:
    def selected(slot: str, selectors: list[Selector]) -> str | None:
        if (value := select(selectors, tree)) is None and selectors:
            notes[f"Traces in which the selectors of `{slot}` found nothing"] += 1
        return value

    def text(slot: str, selectors: list[Selector]) -> str | None:
        value = selected(slot, selectors)
        fetched = artifacts.fetch(value, artifacts.MAX_TEXT_BYTES, mapping, notes) if value else None
        return fetched.content.decode(errors="replace") if fetched else value

    found: dict[str, Json] = {
        "finalAnswer": selected("finalAnswer", mapping.final_answer),
        "dom": text("dom", mapping.dom),
    }
    if screenshot := selected("screenshot", mapping.screenshot):
        found |= _screenshot(screenshot, mapping, notes)
    custom = {name: value for name, slot in mapping.evidence.items() if (value := text(name, slot)) is not None}
    found = {key: value for key, value in (found | {"custom": custom or None}).items() if value is not None}
    run.evidence = found or None
    if "finalAnswer" in found:
        end_with(run, found["finalAnswer"])
    if seen := {key: found[key] for key in ("dom", "screenshotRef") if key in found}:
        run.snapshot = {"kind": "browser", "url": "", "dom": ""} | seen


def _screenshot(value: str, mapping: TraceMapping, notes: Notes) -> dict[str, str]:
    if uri := _DATA_URI.fullmatch(value):
        return {"screenshot": uri[2], "screenshotMediaType": uri[1]}
    if _BASE64.fullmatch(value):
        return {"screenshot": value, "screenshotMediaType": "image/jpeg" if value.startswith("/9j/") else "image/png"}
    if not (image := artifacts.fetch(value, artifacts.MAX_IMAGE_BYTES, mapping, notes)):
        return {"screenshotRef": value}
    media_type = image.media_type if image.media_type.startswith("image/") else "image/png"
    content = base64.b64encode(image.content).decode()
    return {"screenshotRef": value, "screenshot": content, "screenshotMediaType": media_type}
