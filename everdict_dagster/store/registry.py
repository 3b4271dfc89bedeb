"""Registered versions. A version never changes."""

from dataclasses import dataclass, replace
from json import loads

import pyarrow as pa

from everdict_dagster.records.base.errors import ConflictError
from everdict_dagster.records.base.json import Json, canonical, digest, dump
from everdict_dagster.records.base.names import SHARED
from everdict_dagster.records.base.versioned import Kind
from everdict_dagster.store import tables
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log
from everdict_dagster.store.parquet import Row

_SHARABLE = ("judge", "rubric", "model")


@dataclass(frozen=True)
class Entry:
    kind: Kind
    spec: dict[str, Json]
    """Has `id` and `version`."""
    shared_by: str | None = None


class Registry:
    def __init__(self, files: Files, workspace: str) -> None:
        self.log = Log(files, f"{workspace}/versions", tables.VERSIONS)
        self._shared = Log(files, f"{SHARED}/versions", tables.VERSIONS)
        self._tags = Log(files, f"{workspace}/version_tags", tables.VERSION_TAGS)

    def entries(self, kind: Kind, name: str | None = None) -> list[Entry]:
        """Oldest first. An id that the workspace has no version of falls back on the shared ones."""
        own = [
            Entry(kind, loads(row["spec"]))
            for row in _rows(self.log.table())
            if row["kind"] == kind and name in (None, row["id"])
        ]
        taken = {entry.spec["id"] for entry in own}
        return own + [
            Entry(kind, loads(row["spec"]), SHARED)
            for row in _rows(self._shared.table())
            if row["kind"] == kind and kind in _SHARABLE and name in (None, row["id"]) and row["id"] not in taken
        ]

    def check(self, entries: list[Entry]) -> None:
        _new_rows(self.log.table(), entries)

    def register(self, entries: list[Entry]) -> None:
        """All or none. Raises ConflictError if one is there with other content."""
        # A copy of a shared version would hide its later ones.
        own = [
            entry
            for entry in entries
            if replace(entry, shared_by=SHARED) not in self.entries(entry.kind, entry.spec["id"])
        ]
        self.log.commit(lambda table: (_new_rows(table, own), None))

    def tags(self, kind: Kind) -> dict[tuple[str, str | None], list[str]]:
        return {(row["id"], row["version"]): row["tags"] for row in _rows(self._tags.table()) if row["kind"] == kind}

    def set_tags(self, kind: Kind, name: str, version: str, tags: list[str]) -> None:
        self._tags.append({"kind": kind, "id": name, "version": version, "tags": tags})


def _rows(table: pa.Table) -> list[Row]:
    rows: list[Row] = table.drop_columns(["created_at"]).to_pylist()
    return rows


def _new_rows(table: pa.Table, entries: list[Entry]) -> list[Row]:
    stored = _rows(table)
    known = {(row["kind"], row["id"], row["version"]): row for row in stored}
    rows = []
    for entry in entries:
        name, version = entry.spec["id"], entry.spec["version"]
        row = {"kind": entry.kind, "id": name, "version": version, "digest": digest(entry.spec)}
        earlier = known.setdefault((entry.kind, name, version), row | {"spec": dump(entry.spec), "new": True})
        if earlier["digest"] != row["digest"]:
            raise ConflictError(
                f"The {entry.kind} {name}@{version} is already registered with other content: "
                f"{_changes(loads(earlier['spec']), entry.spec)}. A version never changes, so give it a new one."
            )
        if earlier.pop("new", False):
            rows.append(earlier)
    return rows


def _changes(before: dict[str, Json], after: dict[str, Json]) -> str:
    def describe(key: str) -> str:
        if key in ("digest", "cases"):
            return "its cases changed"
        was, now = (dump(spec[key]) if key in spec else "unset" for spec in (before, after))
        brief = len(was) + len(now) <= 120 and key != "code"
        return f"`{key}` was {was} and is now {now}" if brief else f"`{key}` changed"

    changed = (key for key in before | after if canonical(before.get(key)) != canonical(after.get(key)))
    return "; ".join(dict.fromkeys(map(describe, changed)))
