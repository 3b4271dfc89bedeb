"""JSON Pointers, strictly by RFC 6901."""

from jsonpointer import JsonPointer, JsonPointerException

from everdict_dagster.records.canonical import Json

ABSENT: Json = object()


def value_at(document: Json, pointer: JsonPointer) -> Json:
    """The library alone would also index into text, and take `-` for a place."""
    for step in pointer.parts:
        if not isinstance(document, dict | list) or (step == "-" and isinstance(document, list)):
            return ABSENT
        try:
            document = pointer.walk(document, step)
        except (JsonPointerException, ValueError):
            return ABSENT
    return document


def resolve(document: Json, pointer: str) -> Json:
    try:
        return value_at(document, JsonPointer(pointer))
    except JsonPointerException:
        return ABSENT
