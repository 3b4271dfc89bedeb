"""A real `dagster dev` in a project folder, asked and told through GraphQL, as its UI does."""

import json
import os
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from tests.support.processes import answers, free_port, running, wait_until

_SETTINGS = """
    telemetry: {enabled: false}
    nux: {enabled: false}
    run_coordinator:
      module: dagster.core.run_coordinator
      class: QueuedRunCoordinator
      config: {dequeue_interval_seconds: 1}
"""
_ASSETS = """{ assetNodes {
  assetKey { path }
  partitionKeys
  assetPartitionStatuses {
    ... on DefaultPartitionStatuses { materializedPartitions failedPartitions materializingPartitions } }
  assetChecksOrError { ... on AssetChecks { checks {
    name
    executionForLatestMaterialization { status }
    partitionStatuses { ... on AssetCheckDefaultPartitionStatuses {
      succeededPartitions failedPartitions inProgressPartitions } } } } } } }"""
_FIGURES = """query($keys: [String!]) { assetNodes(assetKeys: [{path: ["s", "scorecard"]}]) {
  latestMaterializationByPartition(partitions: $keys) { partition metadataEntries { label
    ... on FloatMetadataEntry { floatValue } ... on IntMetadataEntry { intValue } ... on TextMetadataEntry { text }
  } } } }"""
_UNFINISHED = """{
  runsOrError(filter: {statuses: [QUEUED, NOT_STARTED, STARTING, STARTED, CANCELING]}) {
    ... on Runs { results { id } } }
  partitionBackfillsOrError(status: REQUESTED) { ... on PartitionBackfills { results { id } } } }"""


class DagsterDev(ExitStack):
    """Serves the folder's definitions.py, whose suite is `s`."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._port = folder, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        folder.write("home/dagster.yaml", _SETTINGS)
        folder.write("workspace.yaml", "load_from: [{python_file: {relative_path: definitions.py, location_name: l}}]")

    def start(self):
        command = (Path(sys.executable).with_name("dagster"), "dev", "--port", self._port)
        environment = os.environ | {"DAGSTER_HOME": str(self._folder.path / "home")}
        self.process = self.enter_context(running(*command, cwd=self._folder.path, env=environment))
        wait_until(lambda: answers(f"{self.url}/server_info"), 180)

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=120) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return answer["data"]

    def _change(self, call, expected, signature="", **variables):
        query = f"mutation{signature} {{ {call} {{ __typename ... on PythonError {{ message }} }} }}"
        [result] = self.ask(query, **variables).values()
        assert result["__typename"] == expected, result

    def assets(self):
        return {"/".join(node["assetKey"]["path"]): node for node in self.ask(_ASSETS)["assetNodes"]}

    def figures(self, keys):
        """The metadata of each key's newest scorecard."""
        [node] = self.ask(_FIGURES, keys=keys)["assetNodes"]
        return {
            made["partition"]: {entry["label"]: list(entry.values())[-1] for entry in made["metadataEntries"]}
            for made in node["latestMaterializationByPartition"]
            if made
        }

    def unfinished(self):
        """The ids of runs and backfills."""
        return [one["id"] for found in self.ask(_UNFINISHED).values() for one in found["results"]]

    def materialize(self, assets, key):
        selector = {
            "repositoryLocationName": "l",
            "repositoryName": "__repository__",
            "jobName": "s_evaluate",
            "assetSelection": [{"path": asset.split("/")} for asset in assets],
        }
        run = {"selector": selector, "executionMetadata": {"tags": [{"key": "dagster/partition", "value": key}]}}
        self._change("launchRun(executionParams: $run)", "LaunchRunSuccess", "($run: ExecutionParams!)", run=run)

    def backfill(self, assets, keys):
        work = {"assetSelection": [{"path": asset.split("/")} for asset in assets], "partitionNames": keys}
        call = "launchPartitionBackfill(backfillParams: $work)"
        self._change(call, "LaunchBackfillSuccess", "($work: LaunchBackfillParams!)", work=work)

    def cancel(self, run):
        self._change(f'terminateRun(runId: "{run}")', "TerminateRunSuccess")

    def reload(self):
        self._change('reloadRepositoryLocation(repositoryLocationName: "l")', "WorkspaceLocationEntry")
