"""A run as the blocks of evidence that a prompt can hold. Nothing here changes between equal runs."""

from dataclasses import dataclass

from everdict_dagster.judges.evidence import matching_events, observed
from everdict_dagster.records.base.json import Json, as_text, dump
from everdict_dagster.records.data.images import DATA_URI, urls_in
from everdict_dagster.records.data.judge_context import judged_events
from everdict_dagster.records.data.runs import SENT_IMAGES, Run
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.judge_base import Requirement

_VARIES = frozenset({"t", "at", "spanId", "parentId", "durationMs", "latencyMs", "json", "source"})


@dataclass(frozen=True)
class Exhibit:
    name: str
    text: str
    cut: int = 0
    """How many characters were left out of its middle."""


def exhibit(name: str, text: str, limit: int) -> Exhibit:
    """The start says what was tried and the end how it turned out, so both are kept."""
    if (cut := len(text) - limit) <= 0:
        return Exhibit(name, text)
    return Exhibit(name, f"{text[: limit // 2]}\n[... {cut:,} characters cut ...]\n{text[limit // 2 + cut :]}", cut)


def evidence_of(run: Run, inputs: list[str], requires: list[Requirement]) -> dict[str, str]:
    """Every slot's text, in the order of the default prompt. A built-in slot that the run lacks is empty."""
    case, snapshot, traced = run.case, run.snapshot or {}, "trace" in inputs
    answer = (run.answer or "") if traced else ""
    response = snapshot.get("output") or ""
    required = [event for requirement in requires for event in matching_events(requirement, run)]
    return {
        "task": case.task,
        "input": "" if case.input is None else as_text(case.input),
        "choices": case.lettered_choices,
        "context": (case.env.context if case.env else None) or "",
        "expected": case.expected or "",
        "contexts": numbered((run.evidence or {}).get("contexts") or []),
        "dom": as_text(observed(run, "dom") or "") if "dom" in inputs else "",
        "diff": as_text(snapshot.get("diff") or ""),
        "final_answer": answer,
        "response": "" if response == answer else as_text(response),
        **{name: as_text(value) for name, value in (run.evidence or {}).get("custom", {}).items()},
        "required_evidence": lines(required, attributes=True),
        "trace": lines(judged_events(run.trace)) if traced else "",
    }


def numbered(passages: list[str]) -> str:
    return "\n\n".join(f"[{n}] {text}" for n, text in enumerate(passages, 1))


def trace_adds_nothing(run: Run) -> bool:
    """It holds only the task and the answer, which the prompt has already."""
    said = [(event.get("role"), event.get("text")) for event in judged_events(run.trace) if event["kind"] != "llm_call"]
    answer = ("assistant", run.answer)
    return said in ([("user", run.case.task), answer], [("user", run.case.request), answer], [answer])


def lines(events: list[Event], *, attributes: bool = False) -> str:
    """One JSON object a line, without times, token counts or generated ids."""
    calls: dict[str, int] = {}
    written: list[str] = []
    for event in events:
        if event["kind"] == "llm_call":
            continue
        shown: dict[str, Json] = {key: value for key, value in event.items() if key not in _VARIES}
        if event["kind"] == "tool_call":
            calls[event["id"]] = len(written)
        elif event["kind"] == "tool_result":
            shown.pop("name", None)  # its `id` already points at the call
        if "id" in shown:
            shown["id"] = calls.get(event["id"])
        if isinstance(shown.get("detail"), dict):
            shown["detail"] = {key: value for key, value in shown["detail"].items() if key not in _VARIES}
        if not attributes:
            shown.pop("attributes", None)
        written.append(dump(shown))
    return "\n".join(written)


def images_of(run: Run) -> list[str]:
    """Those that the agent was shown, as URLs."""
    of_case = [*urls_in(run.case.messages), *run.case.images]
    sent = (run.evidence or {}).get(SENT_IMAGES)
    return of_case + [url for url in sent if url not in of_case] if isinstance(sent, list) else of_case


def screenshot_of(run: Run) -> tuple[str, str] | None:
    """Its media type and base64."""
    if not isinstance(data := observed(run, "screenshot"), str) or not data:
        return None
    if uri := DATA_URI.match(data):
        return uri[1], data[uri.end() :]
    return observed(run, "screenshotMediaType") or ("image/jpeg" if data.startswith("/9j/") else "image/png"), data
