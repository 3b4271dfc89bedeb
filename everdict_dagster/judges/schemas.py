"""A JSON Schema validator that fetches nothing, and whose patterns have a deadline."""

from collections.abc import Callable, Iterator
from typing import Any

import jsonschema
import referencing

from everdict_dagster.judges import patterns
from everdict_dagster.records.base.json import Json

_ABOUT_THE_REST = ("additionalProperties", "unevaluatedProperties")


def validator_of(schema: dict[str, Json]) -> Any:
    usual = jsonschema.validators.validator_for(schema)

    def beside_patterns(keyword: str) -> Callable[..., Any]:
        """The usual rule would match `patternProperties` itself, with no deadline."""

        def validate(validator: Any, allowed: Json, instance: Json, parent: Json) -> Any:
            rest = dict(parent)
            names, expressions = instance if isinstance(instance, dict) else (), rest.pop("patternProperties", ())
            patterned = {name: True for name in names for one in expressions if patterns.search(one, name)}
            rest["properties"] = patterned | rest.get("properties", {})
            return usual.VALIDATORS[keyword](validator, allowed, instance, rest)

        return validate

    own = {keyword: beside_patterns(keyword) for keyword in _ABOUT_THE_REST if keyword in usual.VALIDATORS}
    own |= {"pattern": _pattern, "patternProperties": _pattern_properties}
    return jsonschema.validators.extend(usual, own)(_unnamed(schema), registry=referencing.Registry())


def _unnamed(schema: Json) -> Json:
    """A schema that names its draft would go back to that draft's usual validator."""
    if isinstance(schema, list):
        return list(map(_unnamed, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: value if key in ("const", "enum") else _unnamed(value)
        for key, value in schema.items()
        if not (key == "$schema" and isinstance(value, str))
    }


def _pattern(validator: Any, pattern: str, instance: Json, parent: Json) -> Iterator[Any]:
    if isinstance(instance, str) and not patterns.search(pattern, instance):
        yield jsonschema.ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: dict[str, Json], instance: Json, parent: Json) -> Iterator[Any]:
    for pattern, schema in schemas.items():
        for name in instance if isinstance(instance, dict) else ():
            if patterns.search(pattern, name):
                yield from validator.descend(instance[name], schema, path=name, schema_path=pattern)
