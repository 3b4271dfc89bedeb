"""Other evaluation tools' results files, as rows in our own columns."""

from collections.abc import Iterator

from everdict_dagster.importers.exports import deepeval, promptfoo
from everdict_dagster.importers.exports.rows import ExportedRow
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json

NAMES = "results of promptfoo, DeepEval, Ragas and Azure AI Evaluation"
_TOOLS = {"promptfoo": promptfoo, "DeepEval": deepeval}


def recognises(document: Json) -> bool:
    return any(tool.recognises(document) for tool in _TOOLS.values())


def rows_in(place: str, documents: list[Json]) -> Iterator[ExportedRow]:
    """`documents` are all of one file's, and the first is recognised."""
    name, tool = next((name, tool) for name, tool in _TOOLS.items() if tool.recognises(documents[0]))
    if not all(map(tool.recognises, documents)):
        raise InputError(f"{place}: the file starts with results of {name}, and goes on with something else.")
    try:
        yield from tool.rows(place, documents)
    except (KeyError, TypeError, AttributeError, ValueError) as cause:
        problem = f"the key {cause} is missing" if isinstance(cause, KeyError) else f"a value is wrong ({cause})"
        raise InputError(f"{place}: cannot read this as results of {name}: {problem}.") from cause
