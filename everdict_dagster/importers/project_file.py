"""everdict.yaml and the spec files that it refers to."""

import glob
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter

from everdict_dagster.importers.documents import Document, read_document
from everdict_dagster.records.canonical import Json
from everdict_dagster.records.config import LISTS, ProjectConfig
from everdict_dagster.records.errors import InputError

FILE_NAME = "everdict.yaml"


def find_project_file(path: Path) -> Path:
    found = path / FILE_NAME if path.is_dir() else path
    if not found.is_file():
        raise InputError(f"There is no {found}. Run `everdict init` to start a project, or give --project.")
    return found


def read_config(document: Document) -> ProjectConfig:
    if not isinstance(document.data, dict):
        raise InputError(f"{document.path}: expected keys such as `datasets:`, `judges:` and `suites:`.")
    data = dict(document.data)
    for name in (*LISTS.values(), "suites"):
        if isinstance(data.get(name), list):
            data[name] = list(_specs(document, name))
    return document.validate(TypeAdapter(ProjectConfig), data, [])


def _specs(document: Document, name: str) -> Iterator[Json]:
    """Each is checked by itself, so that a problem is placed in the file that has it."""
    adapter: TypeAdapter[Json] = TypeAdapter(ProjectConfig.item_type(name))
    for position, entry in enumerate(document.data[name]):
        if not isinstance(entry, str):
            yield document.validate(adapter, entry, [name, position])
            continue
        folder = document.path.parent
        matches = sorted(glob.glob(entry, root_dir=folder, recursive=True))
        if not matches:
            raise InputError(f"{document.place([name, position])}: no file matches {entry!r}.")
        for match in matches:
            source = read_document(folder / match)
            for at, spec in _entries(source.data, name):
                yield source.validate(adapter, spec, at, lenient=True)


def _entries(data: Json, name: str) -> Iterator[tuple[list[str | int], Json]]:
    """A spec file holds one spec, a list of them, or a bundle with a list under `name`."""
    if isinstance(data, list):
        for position, spec in enumerate(data):
            yield [position], spec
    elif name != "suites" and isinstance(data, dict) and data.keys() & set(LISTS.values()):
        for position, spec in enumerate(data.get(name) or []):
            yield [name, position], spec
    else:
        yield [], data
