"""JSON as we store it, as we compare and digest it, and pointers into it."""

import hashlib
import json
import math
from types import NoneType
from typing import Any

import orjson
import pydantic_core
import rfc8785
from jsonpointer import JsonPointer, JsonPointerException

Json = Any

_LARGEST_EXACT_DOUBLE = 2**53 - 1
_ONLY_JSON_TYPES = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_SUBCLASS


def dump(value: Json) -> str:
    """Compact JSON text, keys in their own order."""
    return dump_bytes(value).decode()


def dump_bytes(value: Json) -> bytes:
    try:
        return orjson.dumps(value, option=_ONLY_JSON_TYPES)  # the same text, in a quarter of the time
    except TypeError:
        return pydantic_core.to_json(value, inf_nan_mode="null")


def load(text: str | bytes) -> Json:
    """Raises ValueError, with the line and column, on bad JSON or on nesting past 200 levels."""
    return pydantic_core.from_json(text)


def load_stored(text: str) -> Json:
    """What we stored may nest a few levels deeper than `load` lets in, since we wrap users' values."""
    try:
        return pydantic_core.from_json(text, cache_strings="keys")
    except ValueError:
        return json.loads(text)


def as_text(value: Json) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else dump(value)


def plain(value: object, *, strict: bool = False) -> Json:
    """A copy of a user's value that can be stored: JSON types only, and no half of a surrogate pair.

    An object that has no JSON form becomes its text, or with `strict` raises ValueError.
    """

    def jsonable(inner: object) -> Json:
        if callable(to_list := getattr(inner, "tolist", None)):  # NumPy's numbers and arrays
            return to_list()
        return pydantic_core.to_jsonable_python(inner, serialize_unknown=not strict)

    return load(json.dumps(value, ensure_ascii=False, default=jsonable).encode(errors="replace"))


def is_scalar(value: object) -> bool:
    """Of those that JSON holds as they are."""
    return type(value) in (str, int, bool, NoneType) or (type(value) is float and math.isfinite(value))


def first_of(record: dict[str, Json], *keys: str) -> Json:
    """The first of `keys` that has a value. SDKs dump the fields that they did not set as nulls."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def is_frame(value: object) -> bool:
    return hasattr(value, "to_dict") and hasattr(value, "notna")


def frame_rows(frame: Any) -> list[dict[str, Json]]:
    """A pandas DataFrame's rows, with None for what is missing."""
    rows: list[dict[str, Json]] = plain(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    return rows


def canonical(value: Json) -> bytes:
    """RFC 8785: 1 equals 1.0, true differs from 1, and key order does not count."""
    try:
        return rfc8785.dumps(value)
    except rfc8785.CanonicalizationError:
        return rfc8785.dumps(_within_rfc8785(load(dump(value))))


def _within_rfc8785(value: Json) -> Json:
    """The RFC has no integers beyond 2^53. Tag them, so that they stay exact and apart from text."""
    if isinstance(value, dict):
        return {key: _within_rfc8785(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_within_rfc8785(item) for item in value]
    if isinstance(value, int) and abs(value) > _LARGEST_EXACT_DOUBLE:
        return {"\x00integer": str(value)}
    return value


def digest(value: Json) -> str:
    return fingerprint(canonical(value))


def fingerprint(data: bytes) -> str:
    """128 bits of SHA-256: short enough for a folder name."""
    return hashlib.sha256(data).hexdigest()[:32]


ABSENT: Json = object()


def value_at(document: Json, pointer: JsonPointer) -> Json:
    """The library alone would also index into text, and take `-` for a place."""
    for step in pointer.parts:
        if not isinstance(document, dict | list) or (step == "-" and isinstance(document, list)):
            return ABSENT
        try:
            document = pointer.walk(document, step)
        except JsonPointerException, ValueError:
            return ABSENT
    return document


def is_pointer(text: str) -> bool:
    try:
        JsonPointer(text)
    except JsonPointerException:
        return False
    return True


def resolve(document: Json, pointer: str) -> Json:
    try:
        return value_at(document, JsonPointer(pointer))
    except JsonPointerException:
        return ABSENT
