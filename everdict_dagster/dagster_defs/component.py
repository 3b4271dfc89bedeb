"""The project as a Dagster Component."""

import dagster as dg
from pydantic import Field

from everdict_dagster.dagster_defs.alerts import webhook_alert
from everdict_dagster.dagster_defs.definitions import build_definitions
from everdict_dagster.project import load_project


class EverdictComponent(dg.Component, dg.Model, dg.Resolvable):
    """The suites of an everdict.yaml: assets, checks, jobs, sensors and schedules."""

    project: str = Field(default=".", description="everdict.yaml or its folder, relative to this defs.yaml.")
    dataset_deps: dict[str, list[str]] | None = Field(
        default=None, description="By dataset id, the assets that write it."
    )
    alert_webhook_env: str | None = Field(
        default=None, description="The name of the environment variable with the URL that alerts are posted to."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        alert = None if self.alert_webhook_env is None else webhook_alert(self.alert_webhook_env)
        project = load_project(context.path / self.project)
        return build_definitions(project, dataset_deps=self.dataset_deps, on_regression=alert)
