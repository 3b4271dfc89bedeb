"""Reading the store with SQL."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING

import duckdb
from pydantic_core import to_jsonable_python

from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import check_name
from everdict_dagster.store.reader import naming_damage
from everdict_dagster.store.views import VIEWS

if TYPE_CHECKING:
    import pandas as pd


def run_query[T](context: Context, sql: str, fetch: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
    with context.store.connect(query=sql) as connection:
        try:
            if not connection.extract_statements(sql):
                raise InputError("The query is empty.")
            return fetch(connection.execute(sql))
        except duckdb.Error as cause:
            raise InputError(str(cause)) from cause


def view_frame(context: Context, view: str, suite: str | None, evaluation: str | None) -> "pd.DataFrame":
    if view not in VIEWS:
        raise NotFoundError("view", view, VIEWS)
    if evaluation and not suite:
        raise InputError("An evaluation is named within its suite: give that too.")
    key = tuple(check_name("a suite or an evaluation", name) for name in (suite, evaluation) if name)
    where = "".join(f" AND {column} = '{name}'" for column, name in zip(("suite", "evaluation"), key, strict=False))
    query = f"FROM {view} WHERE true{where if view not in ('versions', 'judge_classes') else ''}"
    with naming_damage(), context.store.connect(*key, query=query) as connection:
        return connection.execute(query).df()


def json_rows(result: duckdb.DuckDBPyConnection) -> tuple[list[str], list[list[Json]]]:
    columns = [(name, str(kind)) for name, kind, *_ in result.description]

    def cell(value: object, kind: str) -> Json:
        if kind == "JSON" and isinstance(value, str):
            return json.loads(value)
        return float(value) if isinstance(value, Decimal) else value

    rows = [[cell(value, kind) for value, (_, kind) in zip(row, columns, strict=True)] for row in result.fetchall()]
    return [name for name, _ in columns], to_jsonable_python(rows, serialize_unknown=True, bytes_mode="base64")
