"""DuckDB over the store's files, and the rules that every reader shares: which row wins, and how runs are decided."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from everdict_dagster.records.data.runs import new_id
from everdict_dagster.store import checksums, parquet
from everdict_dagster.store.files import Files
from everdict_dagster.store.results import Key, Results, is_checkpoint

_TYPES = {"string": "VARCHAR", "int64": "BIGINT", "double": "DOUBLE", "bool": "BOOLEAN"}


def connect(files: Files) -> duckdb.DuckDBPyConnection:
    """In memory: a database file would bring a lock that lets only one process in."""
    # An empty temp_directory stops DuckDB from spilling into the user's current folder.
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    connection.execute("SET TimeZone = 'UTC'")
    if files.filesystem is not None:
        connection.register_filesystem(files.filesystem)
    return connection


def allow_spilling(connection: duckdb.DuckDBPyConnection) -> None:
    """A query that outgrows DuckDB's memory limit then goes on in files that only this user can read."""
    with suppress(OSError):  # with no folder to write in, it has to fit
        connection.execute(f"SET temp_directory = {literal(f'{_scratch().name}/{new_id()}')}")


@cache
def _scratch() -> TemporaryDirectory[str]:
    """Removed when the process ends."""
    return TemporaryDirectory(prefix="everdict-sql-", ignore_cleanup_errors=True)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def among(column: str, values: Iterable[str]) -> str:
    """A condition that DuckDB can hold against each row group's statistics, and so skip most."""
    listed = ", ".join(values)
    return f"{column} IN ({listed})" if listed else "false"


@dataclass(frozen=True)
class Sources:
    """Where some rows are, in places that stay readable whatever writers do next."""

    paths: list[str]
    parts: list[str]
    """These are permanent, and are read in place."""
    held: str | None
    """A table of the checkpoints' rows. They are small and may go, so they have been read."""


def sources(
    connection: duckdb.DuckDBPyConnection, results: Results, keys: Sequence[Key], schema: str = "stored"
) -> Sources:
    while True:
        paths = [path for key in keys for path in results.paths(*key)]
        with suppress(FileNotFoundError):
            held = [parquet.read(results.files, path) for path in paths if is_checkpoint(path)]
            if results.files.filesystem is None:  # an object store checks its own, and this would download it all
                for path in paths:
                    checksums.verify(results.files, path)
            break
    parts = [results.files.for_duckdb(path) for path in paths if not is_checkpoint(path)]
    has_rows = any(table.num_rows for table in held)
    return Sources(paths, parts, hold(connection, pa.concat_tables(held), schema) if has_rows else None)


def union(found: Sequence[Sources], schema: pa.Schema, *, numbered: bool = False, size: int = 0) -> str:
    """A relation of their rows. If `numbered`, `filename` and `file_row_number` tell even equal rows apart."""
    selects = []
    if parts := [part for one in found for part in one.parts]:
        selects.append(f"SELECT *{', filename, file_row_number' if numbered else ''} FROM {read_parquet(parts, size)}")
    for table in filter(None, (one.held for one in found)):
        place = f", {literal(table)} AS filename, rowid AS file_row_number" if numbered else ""
        selects.append(f"SELECT *{place} FROM {table}")
    if selects:
        return f"({' UNION ALL '.join(selects)})"
    return f"(SELECT *, '' AS filename, 0 AS file_row_number FROM {empty(schema)})" if numbered else empty(schema)


def read_parquet(locations: Iterable[str], size: int = 0) -> str:
    """The planner takes `size` for the number of rows. Otherwise it guesses from the first file."""
    hint = f", explicit_cardinality = {size:d}" if size else ""
    return f"read_parquet([{', '.join(map(literal, locations))}], hive_partitioning = false{hint})"


def scan(connection: duckdb.DuckDBPyConnection, results: Results, keys: Sequence[Key], schema: str = "stored") -> str:
    """A relation of the rows under these keys."""
    return union([sources(connection, results, keys, schema)], results.schema)


def hold(connection: duckdb.DuckDBPyConnection, table: pa.Table, schema: str = "stored") -> str:
    """A relation of rows that are in memory. In the schema `temp` it goes when the cursor closes."""
    if not table.num_rows:
        return empty(table.schema)
    name = f"{schema}.held_{new_id()}"
    connection.register("incoming", _Stream(table))
    connection.execute(f"CREATE {'TEMP ' * (schema == 'temp')}TABLE {name} AS FROM incoming")
    connection.unregister("incoming")
    return name


class _Stream:
    """Handed a Table itself, DuckDB imports pyarrow.dataset and with it pandas."""

    def __init__(self, table: pa.Table) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def empty(schema: pa.Schema) -> str:
    columns = ", ".join(f'NULL::{_sql_type(field.type)} AS "{field.name}"' for field in schema)
    return f"(SELECT {columns} WHERE false)"


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return "STRUCT(" + ", ".join(f'"{field.name}" {_sql_type(field.type)}' for field in kind) + ")"
    return "TIMESTAMPTZ" if pa.types.is_timestamp(kind) else _TYPES[str(kind)]


def winning_runs(stored: str) -> str:
    """One run for each case and trial: the earliest that the infrastructure did not spoil."""
    return f"""(FROM {stored} QUALIFY 1 = row_number() OVER (
        PARTITION BY suite, evaluation, case_id, trial ORDER BY status = 'infra_failed', created_at, run_id))"""


def winning_executions(stored: str) -> str:
    """One for each run and judge: the earliest that is measured, else the latest that is settled, else the latest."""
    return f"""(FROM {stored} QUALIFY 1 = row_number() OVER (
        PARTITION BY suite, evaluation, run_id, judge_digest
        ORDER BY measured DESC, settled DESC, epoch_us(created_at) * if(measured, 1, -1), execution_id))"""


def each_once(stored: str, key: str) -> str:
    return f"(FROM {stored} QUALIFY 1 = row_number() OVER (PARTITION BY suite, evaluation, {key}))"


def verdicts(runs: str, votes: str, key: str) -> str:
    """Each run with `passed`: true, false, or NULL if undecided.

    `votes` has the executions of the judges that vote, each with `voters`, the number of those. `key` names a run.
    """
    return f"""(
        SELECT r.*, CASE
            WHEN r.status = 'failed' OR t.fails THEN false
            WHEN r.status = 'completed' AND t.passes AND t.heard = t.voters THEN true
        END AS passed
        FROM {runs} r LEFT JOIN (
            SELECT {key}, max(voters) AS voters, bool_or(vote = 'fail') AS fails, bool_or(vote = 'pass') AS passes,
                count_if(vote != 'unknown') AS heard
            FROM {votes} GROUP BY ALL
        ) t USING ({key}))"""
