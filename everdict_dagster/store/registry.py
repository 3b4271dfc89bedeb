"""Registered versions. A version never changes."""

from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from everdict_dagster.records.canonical import Json, canonical, digest, dump, load
from everdict_dagster.records.errors import ConflictError
from everdict_dagster.records.versioned import Kind
from everdict_dagster.store.log import Log
from everdict_dagster.store.parquet import Row


@dataclass(frozen=True)
class Entry:
    kind: Kind
    spec: dict[str, Json]
    """Has `id` and `version`."""
    created_at: datetime | None = None


class Registry:
    def __init__(self, log: Log) -> None:
        self.log = log

    def entries(self, kind: Kind, name: str | None = None) -> list[Entry]:
        """Oldest first."""
        return [
            Entry(kind, load(row["spec"]), row["created_at"])
            for row in self.log.rows()
            if row["kind"] == kind and name in (None, row["id"])
        ]

    def check(self, entries: list[Entry]) -> None:
        _new_rows(self.log.table(), entries)

    def register(self, entries: list[Entry]) -> bool:
        """All or none. Returns whether any was new; raises ConflictError if one is there with other content."""
        return self.log.commit(lambda table: (rows := _new_rows(table, entries), bool(rows)))


def _new_rows(table: pa.Table, entries: list[Entry]) -> list[Row]:
    stored = table.select(["kind", "id", "version", "digest", "spec"]).to_pylist()
    known = {(row["kind"], row["id"], row["version"]): row for row in stored}
    rows = []
    for entry in entries:
        name, version = entry.spec["id"], entry.spec["version"]
        row = {"kind": entry.kind, "id": name, "version": version, "digest": digest(entry.spec)}
        earlier = known.setdefault((entry.kind, name, version), row | {"spec": dump(entry.spec), "new": True})
        if earlier["digest"] != row["digest"]:
            raise ConflictError(
                f"The {entry.kind} {name}@{version} is already registered with other content: "
                f"{_changes(load(earlier['spec']), entry.spec)}. A version never changes, so give it a new one."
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
