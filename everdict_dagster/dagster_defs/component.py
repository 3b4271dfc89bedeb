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
    key_prefix: str | None = Field(default=None, description="Put before every asset's key, such as ml/evals.")
    group_name: str | None = Field(default=None, description="For every asset, in place of its suite's id.")
    owners: list[str] | None = Field(default=None, description="Of every asset: email addresses, or team:NAME.")
    tags: dict[str, str] | None = Field(default=None, description="Added to every asset.")

    def get_asset_spec(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        """Override this to change each asset in a way of your own."""
        spec = spec.merge_attributes(owners=self.owners or [], tags=self.tags or {})
        return spec.replace_attributes(group_name=self.group_name) if self.group_name else spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        alert = None if self.alert_webhook_env is None else webhook_alert(self.alert_webhook_env)
        return build_definitions(
            load_project(context.path / self.project),
            dataset_deps=self.dataset_deps,
            on_regression=alert,
            key_prefix=self.key_prefix or (),
            translate=self.get_asset_spec,
        )
