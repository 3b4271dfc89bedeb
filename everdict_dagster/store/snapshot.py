"""A connection with the views, over the store as it is at one moment."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.records.base.json import Json
from everdict_dagster.store import checksums, sql, tables
from everdict_dagster.store.lookups import refuse_pruned, without
from everdict_dagster.store.reader import naming_damage
from everdict_dagster.store.results import Key
from everdict_dagster.store.views import VIEWS
from everdict_dagster.store.winners import Stored, Winners

if TYPE_CHECKING:
    from everdict_dagster.store.store import Store

_SOURCE = re.compile(r"\b(?:stored|main)\.\w+")


def connect(store: "Store", within: Key, query: str | None) -> duckdb.DuckDBPyConnection:
    """It sees the store as it is now, and never meets a writer.

    `within` a suite, or a suite and an evaluation, it sees only their runs and scores. One that is made for a
    `query` may have no more than that needs.
    """
    connection = sql.connect(store.files)
    with naming_damage():
        views = query and _views_read_by(connection, query)
        wanted = _with_sources([f"main.{view}" for view in views]) if views else None
        sql.allow_spilling(connection)
        connection.execute("CREATE SCHEMA stored")
        for name, relation in _stored(connection, store, within, wanted).items():
            connection.execute(f"CREATE VIEW stored.{name} AS FROM {relation}")
        for name, definition in VIEWS.items():
            if wanted is None or f"main.{name}" in wanted:
                connection.execute(f"CREATE VIEW {name} AS {definition}")
    return connection


def _views_read_by(connection: duckdb.DuckDBPyConnection, query: str) -> set[str]:
    """None are given if it may need them all: it is no plain SELECT, or it may look at the catalog."""
    [(tree,)] = connection.execute(f"SELECT json_serialize_sql({sql.literal(query)})").fetchall()
    nodes: list[dict[str, Json]] = []

    def note(node: dict[str, Json]) -> dict[str, Json]:
        nodes.append(node)
        return node

    json.loads(tree, object_hook=note)
    if any(node.get("type") in ("TABLE_FUNCTION", "SHOW_REF") or node.get("schema_name") for node in nodes):
        return set()
    read = {node.get("table_name", "").lower() for node in nodes if node.get("type") == "BASE_TABLE"}
    own = {entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", ())}
    return read & VIEWS.keys() if read <= own | VIEWS.keys() else set()


def _with_sources(names: Sequence[str]) -> set[str]:
    queries = [VIEWS[name.removeprefix("main.")] for name in names if name.startswith("main.")]
    return set(names).union(*(_with_sources(_SOURCE.findall(query)) for query in queries))


def _stored(
    connection: duckdb.DuckDBPyConnection, store: "Store", within: Key, wanted: set[str] | None
) -> dict[str, str]:
    """The relations of the schema `stored`, or the `wanted` ones."""

    def needs(*names: str) -> bool:
        return wanted is None or any(f"stored.{name}" in wanted for name in names)

    def made(makers: Mapping[str, Callable[[], str]]) -> dict[str, str]:
        return {name: make() for name, make in makers.items() if needs(name)}

    def held(logs: Mapping[str, Callable[[], pa.Table]]) -> dict[str, str]:
        return {name: sql.hold(connection, table()) for name, table in logs.items() if needs(name)}

    # Scorecards, scores, runs, headers: what a row refers to was written before it.
    relations = held({"scorecards": partial(_across_suites, store, "scorecards")})
    of_scores = needs("executions", "executions_by_version", "attempts")
    sizes = _evaluations(store, within)
    pairs = Stored(connection, store.preferences, sizes if needs("pairs") else {})
    scores = Stored(connection, store.scores, sizes if of_scores else {})
    runs = Stored(connection, store.runs, sizes if of_scores or needs("winning_runs", "first_trials") else {})
    by_suite = ("other_scorecards", "evaluations", "extents", "baselines")
    relations |= held({name: partial(_across_suites, store, name) for name in by_suite})
    relations |= held(
        {
            "judgments": store.judgments.log.table,
            "judge_classes": store.judgments.class_log.table,
            "versions": store.registry.log.table,
        }
    )
    winners = Winners(runs, scores, pairs)
    return relations | made(
        {
            "runs": runs.rows,
            "scores": scores.rows,
            "preferences": pairs.rows,
            "winning_runs": winners.runs,
            "first_trials": winners.first_trials,
            "varied_runs": winners.varied_runs,
            "executions": winners.executions,
            "executions_by_version": winners.executions_by_version,
            "attempts": winners.attempts,
            "pairs": winners.pairs,
            "judged_cases": partial(_judged_cases, store),
        }
    )


def _judged_cases(store: "Store") -> str:
    """The cases of each judged set's newest version."""
    specs = (entry.spec for entry in store.registry.entries("dataset"))
    newest = {spec["id"]: spec for spec in specs if spec.get("judgedFrom")}
    selects = [f"SELECT NULL::VARCHAR AS id, NULL::VARCHAR AS version, * FROM {sql.empty(tables.CASES)}"]
    for name, spec in newest.items():
        path = store.dataset_path(spec["digest"])
        try:
            checksums.verify(store.files, path)
        except FileNotFoundError as cause:
            raise StoreError(f"{store.files.locate(path)} is missing.") from cause
        file = sql.read_parquet([store.files.for_duckdb(path)])
        selects.append(f"SELECT {sql.literal(name)}, {sql.literal(spec['version'])}, * FROM {file}")
    return f"({' UNION ALL '.join(selects)})"


def _evaluations(store: "Store", within: Key) -> dict[Key, int]:
    """With their numbers of runs. By the log and not by the folders, where a pruned evaluation's files may linger."""
    if len(within) == 2:
        refuse_pruned(store.suite_log("evaluations", within[0]).table(), within[1])
        return {within: 0}  # the planner can count one evaluation's rows itself
    return {(suite, one.name): one.runs for suite in within or store.suites() for one in store.evaluations(suite)}


def _across_suites(store: "Store", table: str) -> pa.Table:
    logs = [without(store.suite_log(table, suite).table(), store.pruned(suite)) for suite in store.suites()]
    return pa.concat_tables([pa.Table.from_batches([], tables.SUITE_LOGS[table]), *logs])
