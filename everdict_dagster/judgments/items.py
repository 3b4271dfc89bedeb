"""Splitting an output into items: the whole of it, and each element of its lists."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from jsonpointer import escape

from everdict_dagster.records.base.json import Json, canonical
from everdict_dagster.records.data.judgments import LONGEST_NAME, WHOLE_KEYS, Subject
from everdict_dagster.records.data.labels import ItemLimits

_DEFAULT_LIMITS = ItemLimits()


@dataclass(frozen=True, slots=True)
class OutputItem:
    key: str
    pointer: str
    value: Json
    rank: int | None = None
    own_key: bool = False
    """The key is the element's own id, so it is the same item wherever it moves and whatever it holds."""


@dataclass
class Items:
    items: list[OutputItem] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """A sentence for each list that the limits excluded."""


def output_items(output: Json, *, agent_turn: bool, limits: ItemLimits = _DEFAULT_LIMITS) -> Items:
    """As Kindgi derives them. An agent turn holds its messages under `appended` and its result under `output`."""
    found = Items()
    if agent_turn and isinstance(output, dict):
        found.items += _turn_answer(output.get("appended"))
        _collect(output.get("output"), "/output", 0, limits, found)
    elif not agent_turn and output is not None:
        found.items.append(OutputItem(WHOLE_KEYS["flow"], "", output))
        _collect(output, "", 0, limits, found)
    return found


def run_items(output: Json, subject: Subject, limits: ItemLimits) -> Items:
    """A stored run's items. Each has a key of its own, so that no judgment counts twice."""
    is_turn = isinstance(output, dict) and isinstance(output.get("appended"), list)
    found = output_items(output, agent_turn=is_turn, limits=limits)
    taken = set(WHOLE_KEYS.values())
    for position, item in enumerate(found.items):
        if item.rank is None:
            found.items[position] = replace(item, key=WHOLE_KEYS[subject])
            continue
        item = found.items[position] = _nameable(item)
        if item.key in taken:
            in_list = f"{item.pointer.rpartition('/')[0]}#{item.key}"
            found.items[position] = replace(item, key=item.pointer if in_list in taken else in_list)
        taken.update((item.key, found.items[position].key))
    return found


def _nameable(item: OutputItem) -> OutputItem:
    """A judgment names its item by a key that is trimmed, not blank and not too long."""
    key = item.key.strip()
    if key == item.key and 0 < len(key) <= LONGEST_NAME:
        return item
    return replace(item, key=key) if 0 < len(key) <= LONGEST_NAME else replace(item, key=item.pointer, own_key=False)


def _turn_answer(appended: Json) -> list[OutputItem]:
    for position, turn in reversed(list(enumerate(appended if isinstance(appended, list) else []))):
        if isinstance(turn, dict) and turn.get("role") == "agent" and "content" in turn:
            content = turn["content"]
            if not (isinstance(content, dict) and isinstance(content.get("toolCalls"), list)):
                return [OutputItem(WHOLE_KEYS["agent"], f"/appended/{position}/content", content)]
    return []


def _collect(value: Json, pointer: str, depth: int, limits: ItemLimits, found: Items) -> None:
    if isinstance(value, dict):
        for name in sorted(value, key=_javascript_order):
            _collect(value[name], f"{pointer}/{escape(name)}", depth + 1, limits, found)
    elif isinstance(value, list) and value:
        if depth > limits.max_depth:
            found.left_out.append(f"The list at {pointer!r} is {depth} levels deep; `maxDepth` is {limits.max_depth}.")
        elif len(value) > limits.max_list:
            found.left_out.append(
                f"The list at {pointer!r} has {len(value):,} elements; `maxList` is {limits.max_list:,}."
            )
        else:
            found.items += _elements(value, pointer)


def _elements(values: list[Json], pointer: str) -> Iterator[OutputItem]:
    used: set[str] = set()
    for rank, value in enumerate(values):
        place, own = f"{pointer}/{rank}", own_id(value)
        usable = own is not None and own not in used
        used.add(key := own if own is not None and usable else place)
        yield OutputItem(key, place, value, rank, usable)


def own_id(value: Json) -> str | None:
    ids = (value.get(name) for name in ("id", "key")) if isinstance(value, dict) else ()
    return next(filter(None, map(key_text, ids)), None)


def key_text(value: Json) -> str | None:
    """Numbers as JavaScript writes them, so that 1, 1.0 and "1" are one key. Large integers stay exact."""
    if type(value) is float:
        return canonical(value).decode()
    return str(value) if type(value) in (str, int) else None


def _javascript_order(name: str) -> tuple[bool, int]:
    """Ties in rank follow the order of the lists, and JavaScript puts names that are indexes first."""
    is_index = (
        name.isascii() and name.isdigit() and len(name) <= 10 and str(int(name)) == name and int(name) < 2**32 - 1
    )
    return (False, int(name)) if is_index else (True, 0)
