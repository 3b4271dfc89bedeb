"""Phoenix's DataFrame of spans, a row each, with a column for each attribute."""

from collections.abc import Iterator

from everdict_dagster.importers.traces import otlp
from everdict_dagster.importers.traces.frames import structured
from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import Span, moment, present
from everdict_dagster.records.base.json import Json

_PREFIX = "attributes."
_LISTS = ("llm.input_messages", "llm.output_messages", "retrieval.documents")
_GROUPS = ("llm", "gen_ai", "ai", "tool", "tool_call", "openinference", "retrieval", "embedding", "everdict", "error")
_PAYLOADS = (".value", ".arguments", ".result", ".parameters", ".metadata", ".content", ".args", ".object")


def recognises(document: dict[str, Json]) -> bool:
    return document.keys() >= {"context.trace_id", "name", "start_time"}


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    if isinstance(document["context.trace_id"], dict):  # by column, as `to_json` writes by default
        for index in document["context.trace_id"]:
            row = {column: cells[index] for column, cells in document.items()}
            yield _span({"context.span_id": index} | row)
    else:
        yield _span(document)


def _span(document: dict[str, Json]) -> Span:
    if "context.span_id" not in document:
        raise ValueError("it has no column `context.span_id`. Export the DataFrame with its index")
    attributes: dict[str, Json] = {}
    for key, value in (structured(document, "attributes") or {}).items():
        attributes |= _flat(key, value)
    for column, value in present(document).items():
        if column.startswith(_PREFIX):
            key = column.removeprefix(_PREFIX)
            attributes |= _flat(key, structured(document, column) if key in _LISTS or key in _GROUPS else value)
    times = {key: moment(document.get(key)) for key in ("start_time", "end_time")}
    return otlp.span_of(document | times | {"attributes": attributes, "events": structured(document, "events")}, {})


def _flat(key: str, value: Json) -> dict[str, Json]:
    """The dotted attributes that Phoenix has nested. Parquet gives every row each key that any row has."""
    if isinstance(value, dict) and not key.endswith(_PAYLOADS):
        parts = list(value.items())
    elif isinstance(value, list) and key.startswith(_LISTS) and not key.endswith(_PAYLOADS):
        parts = [(str(number), item) for number, item in enumerate(value)]
    else:
        return present({key: value})
    return {name: leaf for step, part in parts for name, leaf in _flat(f"{key}.{step}", part).items()}
