"""The texts that a run's retrievers returned."""

from everdict_dagster.importers.traces.conventions import Reading
from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import Span, Tree, shape_of
from everdict_dagster.records.base.json import Json, first_of
from everdict_dagster.records.data.chat import decoded

_LISTS = ("documents", "docs", "results", "nodes", "output", "matches", "hits", "points")
_TEXTS = ("page_content", "pageContent", "content", "text", "document", "node", "kwargs")


def contexts(
    tree: Tree, readings: dict[Span, Reading], notes: Notes, among: list[Span] | None = None
) -> list[str] | None:
    """None if no retrieval was seen, or one cannot be read: a part of the texts would pass for all of them."""
    found: list[str] | None = None
    for span, reading in readings.items():
        if reading.kind != "retriever" or reading.error is not None or (among is not None and span not in among):
            continue
        if any(readings[outer].kind == "retriever" for outer in tree.ancestors(span)):
            continue  # the agent got what the outer one made of these
        given = decoded(reading.value("retrieval.documents", "gen_ai.retrieval.documents") or reading.output)
        if (texts := texts_in(given)) is None:
            notes[f"Traces without `contexts`, since the retriever {span.name!r} returned {shape_of(given)}"] += 1
            return None
        found = [*(found or []), *texts]
    return found


def listed_in(result: Json) -> Json:
    """The list of documents in a search's result, or else the result itself."""
    lists = (result[key] for key in _LISTS if isinstance(result.get(key), list)) if isinstance(result, dict) else ()
    return next(iter(lists), result)


def texts_in(value: Json) -> list[str] | None:
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        return texts_in(first_of(value, *_LISTS, *_TEXTS))
    if not isinstance(value, list):
        return None
    each = list(map(texts_in, value))
    return None if None in each else [text for texts in each for text in texts or []]
