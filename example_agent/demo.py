"""Evaluates both versions of the example agent through Dagster, then finds version 2's regression early."""

import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
from rich.console import Console

from everdict_dagster import EverdictError, Project, build_definitions, load_project
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.decisions import decision_page
from everdict_dagster.reports.explanations import links_of
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.reports.terminal import print_page

FOLDER = Path(__file__).parent.parent
SUITE = "support"
OLD, NEW = "support-agent@1.0.0", "support-agent@2.0.0"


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


def unused_name(project: Project, name: str) -> str:
    """A name that is taken would be resumed, and nothing would run."""
    is_taken = name in project.steps(SUITE).evaluation_names()
    return f"{name}@{datetime.now(UTC):%Y%m%d-%H%M%S}" if is_taken else name


def materialize(project: Project, harness: str) -> Scorecard:
    job, name = build_definitions(project).resolve_job_def(f"{SUITE}_evaluate"), unused_name(project, harness)
    with dg.DagsterInstance.get() as instance:
        instance.add_dynamic_partitions(f"{SUITE}_evaluations", [name])
        quiet = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}
        job.execute_in_process(quiet, instance, partition_key=name)
    return project.scorecard(SUITE, name)


def main() -> None:
    project, console = open_project(), Console(width=110, highlight=False)

    console.print("\n1. Version 1 of a shop's support agent, evaluated through Dagster. This is the baseline.\n")
    print_page(console, scorecard_page(materialize(project, OLD).replace(worst_cases=[])))

    console.print("\n2. Version 2 passes more cases, so an average would ship it. The gate does not.\n")
    print_page(console, replace(scorecard_page(materialize(project, NEW)), tables=[]))

    console.print("\n3. The same check for a pull request, with --stop-early: it ends once the gate is sure.\n")
    card = project.evaluate(SUITE, harness=NEW, name=unused_name(project, "pull-request"), stop_early=True)
    explained = project.explain(card)
    print_page(console, replace(decision_page(card, replace(explained, cases=explained.cases[:1])), tables=[]))

    case, report = explained.cases[0].case_id, project.folder / "demo.html"
    project.report(SUITE, card.evaluation, report)
    console.print(
        f"\nFound in {card.runs} runs of {card.stopped_early.of}. See the step where version 2 goes wrong:\n"
        f"  now, offline:     {report.as_uri()}#case-{case}\n"
        f"  after `make ui`:  {links_of(explained).run(case)}#steps",
        soft_wrap=True,
    )


if __name__ == "__main__":
    if "--runtime" in sys.argv:
        print(open_project().runtime)
    else:
        main()
