"""The project as a Dagster Component."""

import dagster as dg
from pydantic import Field

from everdict_dagster.dagster_defs.definitions import build_definitions
from everdict_dagster.project import load_project


class EverdictComponent(dg.Component, dg.Model, dg.Resolvable):
    """The suites of an everdict.yaml: assets, checks, jobs, sensors and schedules."""

    project: str = Field(default=".", description="everdict.yaml or its folder, relative to this defs.yaml.")
    dataset_deps: dict[str, list[str]] | None = Field(
        default=None, description="By dataset id, the assets that write it."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(load_project(context.path / self.project), dataset_deps=self.dataset_deps)
