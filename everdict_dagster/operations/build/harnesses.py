"""From a reference to a harness that can run."""

from dataclasses import dataclass

from everdict_dagster.harnesses import python, sources
from everdict_dagster.harnesses.command import CommandHarness
from everdict_dagster.harnesses.model import ModelHarness
from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base import names
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.evaluations import HarnessRef
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store.registry import Entry


@dataclass
class Agent:
    ref: HarnessRef
    harness: Harness
    model: Model | None
    entries: list[Entry]
    """The versions to register when it is used."""


def build_agent(context: Context, reference: str, *, runtime: str | None = None) -> Agent:
    name, version = names.split_reference(reference)
    declared = [spec.version for spec in context.config.harnesses if spec.id == name]
    if None in declared and version not in (names.LATEST, *declared):
        agent = build_agent(context, name, runtime=runtime)
        if agent.ref.version != version:
            raise InputError(f"The harness {name!r} has changed since it was {reference}. It is now {agent.ref}.")
        return agent

    spec, resolved, model = context.resolve("harness", reference), Resolved(), None
    harness: Harness
    if spec.kind == "python":
        harness = python.PythonHarness(spec, context.folder)
        source = python.source_digest(spec, context.folder)
    elif spec.kind == "command":
        harness = CommandHarness(spec, context.runtimes.choose(runtime or spec.runtime))
        source = None
    else:
        model = bind_model(context, spec.model, spec.provider, resolved)
        harness, source = ModelHarness(spec, model), None
    # Committing a larger budget or a mended judge must not throw paid runs away.
    apart = {"everdict.yaml", *(judge.path for judge in context.config.judges if judge.kind == "code" and judge.path)}
    revision, tree = (None, None) if model else sources.git_state(context.folder, apart)
    version = spec.version or digest([spec.to_json(), resolved.parts, source])[:12]
    resolved.add("harness", spec.replace(version=version))
    ref = HarnessRef(
        id=spec.id,
        version=version,
        digest=digest(resolved.parts),
        subject=spec.subject,
        source_digest=source,
        git_revision=revision,
        git_tree=tree,
    )
    return Agent(ref, harness, model, resolved.entries)


def default_harness(context: Context, suite: SuiteSpec, name: str | None) -> str:
    """The one that the evaluation's name or header names, else the suite's own."""
    stored = context.store.find(suite.id, name) if name else None
    wanted = None
    if stored and stored.harness:
        wanted = str(stored.harness)
    elif name and "@" in name:
        wanted = "@".join(name.split("@")[:2])
    own = [names.split_reference(reference) for reference in suite.harnesses]
    if wanted:
        harness_id = names.split_reference(wanted)[0]
        unversioned = any(spec.id == harness_id and not spec.version for spec in context.config.harnesses)
        return harness_id if unversioned and stored else wanted
    if len({harness_id for harness_id, _ in own}) != 1:
        choices = (
            f"Choose one of {', '.join(suite.harnesses)} with --harness." if own else "List one under `harnesses`."
        )
        raise InputError(f"The suite {suite.id!r} has {'several harnesses' if own else 'no harness'}. {choices}")
    versions = [version for _, version in own]
    return own[0][0] if names.LATEST in versions else f"{own[0][0]}@{names.latest(versions)}"
