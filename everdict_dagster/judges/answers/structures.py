"""The JSON in an answer, and lists as a table's cell holds them."""

import json
import re

from everdict_dagster.judges import patterns
from everdict_dagster.records.base.json import ABSENT, Json, load
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.data.chat import decoded

_FENCED = re.compile(r"^[ \t]*```(\w*)[ \t\r]*\n(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r'\{\s*["\'}]|\{\s*\w+\s*:|(?<![\w\]])\[\s*(?:[-\d"{\[\]]|true|false|null)')
_QUICK_CHARS = 10_000
_MOST_FALSE_STARTS = 100


def literal(text: str) -> Json:
    """An object or a list, in JSON or as pandas writes a list into a CSV file. Any other text comes back as it is."""
    return structure_in(text) if text.lstrip().startswith(("['", '["')) else decoded(text)


def json_in(text: str, *, default: Json = ABSENT) -> Json:
    """All of it, else its last fenced block, else its last object or list. Raises ValueError unless given a default."""
    try:
        return _json_in(text.strip())
    except ValueError:
        if default is ABSENT:
            raise
        return default


def _json_in(text: str) -> Json:
    try:
        return load(text)
    except ValueError as cause:
        problem = cause
    if len(text) > _QUICK_CHARS:
        patterns.leave_glance()
    blocks = _FENCED.findall(text) if text.count("```") < _MOST_FALSE_STARTS else []
    for language, block in reversed(blocks):
        if language.lower() == "json" or (not language and _OPENING.match(block.lstrip())) or text.startswith("```"):
            return load(block)
    found: list[str] = []
    position, false_starts = 0, 0
    while (opening := _OPENING.search(text, position)) and false_starts < _MOST_FALSE_STARTS:
        try:
            position = json.JSONDecoder().raw_decode(text, opening.start())[1]
        except (ValueError, RecursionError) as cause:
            if re.search(r"""["'{]""", opening[0]) or found:  # a whole piece of a broken value is not the answer
                raise ValueError(str(cause)) from cause
            position, false_starts = opening.end(), false_starts + 1
        else:
            found.append(text[opening.start() : position])
    if not found or (false_starts and found[-1].startswith("[")):
        raise problem
    # "[1]" after a value is a citation.
    return load(next((one for one in reversed(found) if not re.fullmatch(r"\[\d*\s*\]", one)), found[-1]))
