"""everdict.yaml and the spec files that it refers to."""

import glob
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from everdict_dagster.importers.documents import Document, read_document
from everdict_dagster.records.base import names
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.on_demand import adapter_for
from everdict_dagster.records.base.record import scalar_text
from everdict_dagster.records.specs.project import LISTS, ProjectConfig
from everdict_dagster.records.specs.variants import Varied

FILE_NAME = "everdict.yaml"
_BUNDLED = {*LISTS.values(), "harnessTemplates"}


@dataclass(frozen=True)
class _Entry:
    document: Document
    at: list[str | int]
    data: Json
    lenient: bool

    def get(self, key: str) -> Json:
        return scalar_text(self.data.get(key)) if isinstance(self.data, dict) else None


def find_project_file(path: Path) -> Path:
    found = path / FILE_NAME if path.is_dir() else path
    if not found.is_file():
        raise InputError(f"There is no {found}. Run `everdict init` to start a project, or give --project.")
    return found


def read_config(document: Document) -> ProjectConfig:
    """Each spec is checked by itself, so that a problem is placed in the file that has it."""
    if not isinstance(document.data, dict):
        raise InputError(f"{document.path}: expected keys such as `datasets:`, `judges:` and `suites:`.")
    data = dict(document.data)
    listed = data.get("bundles") if isinstance(data.get("bundles"), list) else []
    bundles = [file for n, entry in enumerate(listed or []) for file in _files(document, ["bundles", n], str(entry))]
    for name in (*LISTS.values(), "suites"):
        if not isinstance(data.get(name) or [], list):
            continue
        entries = list(_entries(document, name))
        entries += [entry for bundle in bundles if name != "suites" for entry in _bundled(bundle, name)]
        if name == "harnesses":
            entries = _runnable(entries)
        if entries:
            data[name] = [spec for entry in entries for spec in _specs(entry, ProjectConfig.item_type(name))]
    return cast("ProjectConfig", document.validate(adapter_for(ProjectConfig, data), data, []))


def _specs(entry: _Entry, annotation: object) -> list[Json]:
    """The entry's spec, or the variants of its matrix."""
    adapter = adapter_for(annotation, entry.data)
    spec = entry.document.validate(adapter, entry.data, entry.at, lenient=entry.lenient)
    if isinstance(spec, Varied) and spec.matrix:
        return [entry.document.validate(adapter, fields, entry.at) for fields in spec.variants()]
    return [spec]


def _files(document: Document, at: list[str | int], pattern: str) -> list[Document]:
    folder = document.path.parent
    if not (matches := sorted(glob.glob(pattern, root_dir=folder, recursive=True))):
        raise InputError(f"{document.place(at)}: no file matches {pattern!r}.")
    return [read_document(folder / match) for match in matches]


def _entries(document: Document, name: str) -> Iterator[_Entry]:
    """A spec file holds one spec, a list of them, or a bundle."""
    for position, entry in enumerate(document.data.get(name) or []):
        if not isinstance(entry, str):
            yield _Entry(document, [name, position], entry, lenient=False)
            continue
        for file in _files(document, [name, position], entry):
            if isinstance(file.data, list):
                yield from (_Entry(file, [index], spec, lenient=True) for index, spec in enumerate(file.data))
            elif name != "suites" and isinstance(file.data, dict) and file.data.keys() & _BUNDLED:
                yield from _bundled(file, name)
            else:
                yield _Entry(file, [], file.data, lenient=True)


def _bundled(bundle: Document, name: str) -> Iterator[_Entry]:
    for key in ("harnessTemplates", name) if name == "harnesses" else (name,):
        specs = bundle.data.get(key) or [] if isinstance(bundle.data, dict) else None
        if not isinstance(specs, list):
            raise InputError(f"{bundle.place([key])}: a bundle is an object with lists such as `{key}`.")
        yield from (_Entry(bundle, [key, index], spec, lenient=True) for index, spec in enumerate(specs))


def _runnable(entries: list[_Entry]) -> list[_Entry]:
    """Everdict's instances with their templates filled in, and without the kinds that only Everdict can run."""
    resolved = {}
    for position, entry in enumerate(entries):
        filled = replace(entry, data=_instance(entry, entries)) if isinstance(entry.get("template"), dict) else entry
        if filled.lenient and filled.get("kind") in ("service", "process"):
            what = f"{entry.document.place(entry.at)}: the {filled.get('kind')} harness {entry.get('id')!r}"
            warnings.warn(f"{what} cannot be run here, and is left out.", EverdictWarning, stacklevel=1)
            continue
        resolved[position] = filled
    instances = {(one.get("id"), one.get("version")) for one in entries if one.get("template")}
    # An instance often has its template's id and version, and then stands for it.
    return [
        one
        for position, one in resolved.items()
        if entries[position].get("template") or (one.get("id"), one.get("version")) not in instances
    ]


def _instance(entry: _Entry, entries: list[_Entry]) -> dict[str, Json]:
    wanted = entry.data["template"]
    versions = {
        str(one.get("version")): one.data for one in entries if one.get("id") == wanted.get("id") and one.get("kind")
    }
    version = str(scalar_text(wanted.get("version", names.LATEST)))
    template = versions.get(names.latest(versions) if versions and version == names.LATEST else version)
    if template is None:
        raise InputError(
            f"{entry.document.place(entry.at)}: its template {wanted.get('id')}@{version} is not among the harnesses."
        )
    try:
        overrides, pins = entry.data.get("overrides") or {}, entry.data.get("pins") or {}
        env = {**template.get("env", {}), **overrides.get("env", {})}
        return {
            **template,
            **{key: pins[key] for key in ("image", "model") if key in pins},
            **{key: entry.data[key] for key in ("id", "version", "description") if key in entry.data},
            "env": {name: value for name, value in env.items() if name not in overrides.get("unsetEnv", ())},
            "params": {**template.get("params", {}), **overrides.get("params", {})},
        }
    except (TypeError, AttributeError) as cause:
        raise InputError(
            f"{entry.document.place(entry.at)}: `pins`, `overrides`, `env` and `params` are objects."
        ) from cause
