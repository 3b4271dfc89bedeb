"""Materializes both versions of the example agent through Dagster, and prints their scorecards."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
from rich.console import Console

from everdict_dagster import EverdictError, Project, build_definitions, load_project
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.reports.terminal import print_page

FOLDER = Path(__file__).parent.parent
SUITE = "support"


def open_project() -> Project:
    """Passing `local` is the operator's decision. This script makes it for the bundled judges alone."""
    project = load_project(FOLDER)
    try:
        project.steps(SUITE).prepare_judges()
    except EverdictError as error:
        reason = str(error).splitlines()[0].partition(", and code runs")[0]
        print(
            f"{reason}\nSo the bundled judges use the local runtime: they run here, with no container.", file=sys.stderr
        )
        return load_project(FOLDER, runtime="local")
    print(f"The code judges use the {project.runtime} runtime.", file=sys.stderr)
    return project


def main() -> None:
    project = open_project()
    job = build_definitions(project).resolve_job_def(f"{SUITE}_evaluate")
    steps, console = project.steps(SUITE), Console(width=110)
    with dg.DagsterInstance.get() as instance:
        for harness in steps.harness_keys():
            again = harness in steps.evaluation_names()
            name = f"{harness}@{datetime.now(UTC):%Y%m%d-%H%M%S}" if again else harness
            instance.add_dynamic_partitions(f"{SUITE}_evaluations", [name])
            quiet = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}
            job.execute_in_process(quiet, instance, partition_key=name)
            console.print()
            print_page(console, scorecard_page(project.scorecard(SUITE, name)))
    console.print("\n`make ui` opens these results in Dagster.")


if __name__ == "__main__":
    if "--runtime" in sys.argv:
        print(open_project().runtime)
    else:
        main()
