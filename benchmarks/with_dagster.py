"""With a file: store its answers, unjudged. Without: judge them in a Dagster run, and print how many passed."""

import sys

import dagster as dg

from everdict_dagster import Project, build_definitions, load_project

if len(sys.argv) > 1:
    Project({"suites": [{"id": "s"}]}).import_runs("s", sys.argv[1], name="e")
else:
    project, instance = load_project(), dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("s_evaluations", ["e"])
    build_definitions(project).resolve_job_def("s_rejudge").execute_in_process(instance=instance, partition_key="e")
    print(project.scorecard("s", "e").verdict.passed)
