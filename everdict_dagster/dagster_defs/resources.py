"""Judges and the store, as resources."""

import dagster as dg
import duckdb
from pydantic import Field

from everdict_dagster.project import Project


class JudgeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """A version of a judge. Change `version` in the Launchpad to score with another one."""

    id: str
    version: str = Field(default="latest", description="A version in the project file or the store, or `latest`.")

    @property
    def reference(self) -> str:
        return f"{self.id}@{self.version}"


class StoreResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The results, for your own assets."""

    root: str = Field(description="A folder or an fsspec URL.")
    workspace: str = "default"

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection with the views, which sees the store as it is now."""
        return Project({"store": self.root, "workspace": self.workspace}).connect()
