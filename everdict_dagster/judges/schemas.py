"""A JSON Schema validator that fetches nothing, and whose patterns have a deadline."""

from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing

from everdict_dagster.judges import patterns
from everdict_dagster.records.base.json import Json


def validator_of(schema: dict[str, Json]) -> Any:
    usual = jsonschema.validators.validator_for(schema)

    def additional_properties(validator: Any, allowed: Json, instance: Json, parent: Json) -> Any:
        names = instance if isinstance(instance, dict) else ()
        patterned = [
            name for name in names for one in parent.get("patternProperties", ()) if patterns.search(one, name)
        ]
        declared = {"properties": dict.fromkeys([*parent.get("properties", ()), *patterned], True)}
        return usual.VALIDATORS["additionalProperties"](validator, allowed, instance, declared)

    own = {"pattern": _pattern, "patternProperties": _pattern_properties, "additionalProperties": additional_properties}
    # A reference to a schema that names its draft would go back to that draft's usual validator.
    unnamed = {key: value for key, value in schema.items() if key != "$schema"}
    return jsonschema.validators.extend(usual, own)(unnamed, registry=referencing.Registry())


def _pattern(validator: Any, pattern: str, instance: Json, parent: Json) -> Iterator[Any]:
    if isinstance(instance, str) and not patterns.search(pattern, instance):
        yield jsonschema.ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: dict[str, Json], instance: Json, parent: Json) -> Iterator[Any]:
    for pattern, schema in schemas.items():
        for name in instance if isinstance(instance, dict) else ():
            if patterns.search(pattern, name):
                yield from validator.descend(instance[name], schema, path=name, schema_path=pattern)
