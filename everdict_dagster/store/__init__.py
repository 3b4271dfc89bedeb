"""Immutable Parquet files, and DuckDB views over them."""

from everdict_dagster.store.store import Store

__all__ = ["Store"]
