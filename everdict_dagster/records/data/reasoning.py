"""The reasoning that some models write into their reply. It is stored with the run, and is never the answer."""

import re
from dataclasses import replace

from everdict_dagster.records.base.json import Json, load
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Event

_TAG = re.compile(
    r"<(?P<slash>/)?(?:think|thinking|thought|reasoning|seed:think)>|\[(?P<square>/)?(?-i:THINK)\]|◁(?P<kimi>/)?think▷"
    r"|(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|(?P<final>final))<\|message\|>",
    re.IGNORECASE,
)
_AMID_WORDS = re.compile(r"[a-z] \0 [a-z]")


def without_reasoning(text: str) -> str:
    """A block that is never closed runs to the end, and one that was opened in the prompt runs from the start."""
    if not _may_have_tag(text) or not _TAG.search(text) or _is_json(text):
        return text
    kept: list[str] = []
    position, inside, has_closed = 0, False, False
    for tag in _TAG.finditer(text):
        closes = tag.lastgroup is not None
        if _is_mentioned(tag) and not (inside and closes):
            continue
        if not inside and closes and not has_closed:
            kept = []
        elif not inside:
            kept.append(text[position : tag.start()])
        position, inside, has_closed = tag.end(), not closes, has_closed or closes
    if not position:
        return text
    return "".join(kept if inside else [*kept, text[position:]]).strip()


def _is_mentioned(tag: re.Match[str]) -> bool:
    before, after = tag.string[max(0, tag.start() - 2) : tag.start()], tag.string[tag.end() : tag.end() + 2]
    quoted = before.endswith(("`", '"', "'")) and after.startswith(before[-1])
    return quoted or _AMID_WORDS.fullmatch(f"{before}\0{after}") is not None


def _is_json(text: str) -> bool:
    try:
        return isinstance(load(text), dict | list)
    except ValueError:
        return False


def as_judged(run: Run) -> Run:
    """The run itself, unless the agent's words hold reasoning."""
    if not (run.snapshot or "finalAnswer" in (run.evidence or ()) or _says_a_tag(run)):  # the usual case
        return run
    trace = [_event(event) for event in run.trace]
    output, snapshot, evidence = _text(run.output), _part(run.snapshot, "output"), _part(run.evidence, "finalAnswer")
    if output is run.output and snapshot is run.snapshot and evidence is run.evidence and trace == run.trace:
        return run
    return replace(run, trace=trace, output=output, snapshot=snapshot, evidence=evidence)


def _says_a_tag(run: Run) -> bool:
    text = None
    for event in run.trace:
        if event.get("role") == "assistant" and isinstance(text := event.get("text"), str) and _may_have_tag(text):
            return True
    return run.output is not text and isinstance(run.output, str) and _may_have_tag(run.output)


def _may_have_tag(text: str) -> bool:
    return "<" in text or ("]" in text and "THINK]" in text) or "◁" in text  # one character is found soonest


def _text(value: Json) -> Json:
    return without_reasoning(value) if isinstance(value, str) else value


def _event(event: Event) -> Event:
    is_said = event["kind"] == "message" and event["role"] == "assistant"
    return (_part(event, "text") or event) if is_said else event


def _part(holder: dict[str, Json] | None, key: str) -> dict[str, Json] | None:
    if holder is None or (text := _text(holder.get(key))) is holder.get(key):
        return holder
    return holder | {key: text}
