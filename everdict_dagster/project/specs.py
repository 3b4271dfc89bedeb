"""A dict in the place of a spec."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from everdict_dagster.importers.documents import Document
from everdict_dagster.operations.context import spec_adapter
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.record import Spec
from everdict_dagster.records.base.versioned import Kind


def as_spec[Given: Spec](kind: Kind, given: Given | Mapping[str, Any]) -> Given:
    """A dict has the keys of an entry of the project file."""
    if isinstance(given, Mapping):
        document = Document(Path(f"<{kind}>"), dict(given))
        return cast("Given", document.validate(spec_adapter(kind), document.data, [], lenient=False))
    if not isinstance(given, Spec):
        raise InputError(f"Give the {kind} as a dict or a spec, not as a {type(given).__name__}.")
    return given


def check_references(kind: Kind, *given: object) -> None:
    """What is stored names its harness and judges by versions that the project or the store must have."""
    for one in given:
        if isinstance(one, list | tuple):
            check_references(kind, *one)
        elif isinstance(one, Mapping | Spec):
            how = "`project.judges.register(spec)`" if kind == "judge" else "`Project({...})`"
            raise InputError(f"Name the {kind} by its id. Declare it first, in the project file or with {how}.")
