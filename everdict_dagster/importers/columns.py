"""Finding our fields among the user's columns."""

import math
from collections.abc import Mapping
from functools import lru_cache

from jsonpointer import JsonPointer, JsonPointerException

from everdict_dagster.importers.tables import Row
from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.json import ABSENT, Json, value_at
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data.chat import decoded


def is_blank(value: Json) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value is ABSENT or (isinstance(value, float) and math.isnan(value))


class Source:
    """A column name, or a JSON Pointer into the row."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self.pointer = JsonPointer(text) if text.startswith("/") else None
        except JsonPointerException as cause:
            raise InputError(f"{text!r} is not a JSON Pointer: {cause}.") from cause
        self.column: str = self.pointer.parts[0] if self.pointer else text

    def column_in(self, names: tuple[str, ...]) -> str | None:
        return self.column if self.column in names else _by_key(names).get(column_key(self.column))

    def read(self, row: Row) -> Json:
        column = self.column_in(tuple(row.values))
        if column is None or self.pointer is None:
            return ABSENT if column is None else row.values[column]
        return value_at({self.column: decoded(row.values[column])}, self.pointer)


@lru_cache(maxsize=256)
def _by_key(names: tuple[str, ...]) -> dict[str, str]:
    return {column_key(name): name for name in reversed(names)}


class Columns:
    """Each field comes from the source that the user mapped, else from a column with one of its usual names."""

    def __init__(
        self, usual: Mapping[str, tuple[str, ...]], mapped: Mapping[str, str], *, prefixes: tuple[str, ...] = ()
    ) -> None:
        """Fields that start with one of the `prefixes` are free to name."""
        fields = {column_key(field): field for field in usual}
        self._usual = usual
        self.mapped: dict[str, Source] = {}
        for field, source in mapped.items():
            known = field if field.startswith(prefixes) and field not in prefixes else fields.get(column_key(field))
            if known is None:
                raise InputError(f"There is no field {field!r} to map.{suggest(field, usual)}")
            self.mapped[known] = Source(source)
        self._unseen = set(self.mapped)
        self._last: Row | None = None
        self._layout = lru_cache(maxsize=256)(self._find_layout)

    def names_for(self, *fields: str) -> list[str]:
        """The column names that would give these fields."""
        return [
            name
            for field in fields
            for name in ((self.mapped[field].column,) if field in self.mapped else self._usual[field])
        ]

    def _find_layout(self, names: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
        """The column of each field that has one to itself, and the columns left over."""
        layout = {}
        for field, source in self.mapped.items():
            if source.pointer is None and (column := source.column_in(names)) is not None:
                layout[field] = column
        for field, usual in self._usual.items():
            free = (_by_key(names).get(column_key(name)) for name in usual if field not in self.mapped)
            if (column := next((name for name in free if name and name not in layout.values()), None)) is not None:
                layout[field] = column
        return layout, [name for name in names if name not in layout.values()]

    def layout(self, row: Row) -> dict[str, str]:
        """The column of each field that has one to itself."""
        return dict(self._layout(tuple(row.values))[0])

    def split(self, row: Row) -> tuple[dict[str, Json], dict[str, Json]]:
        """The row's fields, and its other columns."""
        layout, others = self._layout(tuple(row.values))
        fields = {field: row.values[column] for field, column in layout.items()}
        for field, source in self.mapped.items():
            if source.pointer and (value := source.read(row)) is not ABSENT:
                fields[field] = value
        if self._unseen:
            self._unseen -= fields.keys()
            self._last = row
        return fields, {name: row.values[name] for name in others} if others else {}

    def check_all_seen(self) -> None:
        """Call after the last row: a source that no row has is a slip, not an empty column."""
        for field in self._unseen:
            if self._last:
                raise self.missing(self._last, field)

    def missing(self, row: Row, field: str) -> InputError:
        if source := self.mapped.get(field):
            hint = suggest(source.column, row.values) if source.column_in(tuple(row.values)) is None else ""
            return InputError(f"{row.place}: there is no {source.text!r}, which is mapped to `{field}`.{hint}")
        return InputError(
            f"{row.place}: there is no column for `{field}`. Name one {', '.join(self._usual[field][:4])} "
            f"or map one of: {', '.join(row.values)[:300]}."
        )
