"""From a reference to a harness that can run."""

from dataclasses import dataclass

from everdict_dagster.harnesses import python, sources
from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records import names
from everdict_dagster.records.canonical import digest
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.errors import InputError
from everdict_dagster.records.evaluations import HarnessRef
from everdict_dagster.store.registry import Entry


@dataclass
class Agent:
    ref: HarnessRef
    harness: Harness
    entries: list[Entry]
    """The versions to register when it is used."""


def build_agent(workspace: Workspace, reference: str) -> Agent:
    name, version = names.split_reference(reference)
    unversioned = any(spec.id == name and not spec.version for spec in workspace.config.harnesses)
    if unversioned and version != names.LATEST and (agent := build_agent(workspace, name)).ref.version == version:
        return agent

    spec = workspace.resolve("harness", reference)
    source = python.source_digest(spec, workspace.folder)
    content = digest([spec.replace(version=None).to_json(), source])[:12]
    if unversioned and spec.version == version and all(own.version != version for own in workspace.config.harnesses):
        raise InputError(f"The harness {name!r} has changed since it was {reference}. It is now {name}@{content}.")
    harness = python.PythonHarness(spec, workspace.folder)
    spec = spec.replace(version=spec.version or content)
    ref = HarnessRef(
        id=spec.id,
        version=spec.version or content,
        digest=digest(spec.to_json()),
        subject=spec.subject,
        source_digest=source,
        git_revision=sources.git_revision(workspace.folder),
    )
    return Agent(ref, harness, [Entry("harness", spec.to_json())])


def default_harness(workspace: Workspace, suite: SuiteSpec, name: str | None) -> str:
    """The one that the evaluation's name or header names, else the suite's own."""
    stored = workspace.store.find(suite.id, name) if name else None
    wanted = None
    if stored and stored.harness:
        wanted = str(stored.harness)
    elif name and "@" in name:
        wanted = "@".join(name.split("@")[:2])
    own = [names.split_reference(reference) for reference in suite.harnesses]
    if wanted and (harness_id := names.split_reference(wanted)[0]) in (spec.id for spec in workspace.config.harnesses):
        unversioned = any(spec.id == harness_id and not spec.version for spec in workspace.config.harnesses)
        return harness_id if unversioned and stored else wanted
    if len({harness_id for harness_id, _ in own}) != 1:
        choices = (
            f"Choose one of {', '.join(suite.harnesses)} with --harness." if own else "List one under `harnesses`."
        )
        raise InputError(f"The suite {suite.id!r} has {'several harnesses' if own else 'no harness'}. {choices}")
    versions = [version for _, version in own]
    return own[0][0] if names.LATEST in versions else f"{own[0][0]}@{names.latest(versions)}"
