"""A Dagster run in this process, which prints how many runs passed.

With `--evaluate HARNESS` it runs and judges. With a file it only stores its answers, which no argument then judges.
"""

import sys

import dagster as dg

from everdict_dagster import Project, build_definitions, load_project


def materialize(job: str, key: str) -> None:
    project, instance = load_project(), dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("s_evaluations", [key])
    build_definitions(project).resolve_job_def(job).execute_in_process(instance=instance, partition_key=key)
    print(project.scorecard("s", key).verdict.passed)


match sys.argv[1:]:
    case ["--evaluate", harness]:
        keys = load_project().steps("s").harness_keys()
        materialize("s_evaluate", next(key for key in keys if key.startswith(f"{harness}@")))
    case [file]:
        Project({"suites": [{"id": "s"}]}).import_runs("s", file, name="e")
    case _:
        materialize("s_rejudge", "e")
