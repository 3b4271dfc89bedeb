"""The kinds of harness, and the way from a reference to an agent that can run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from everdict_dagster.harnesses import sources
from everdict_dagster.harnesses.guarded import GuardedHarness
from everdict_dagster.harnesses.model import ModelHarness
from everdict_dagster.harnesses.opened import Opened
from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.harnesses.simulated_user import SimulatedUser
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base import names
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.base.versioned import Versioned
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import HarnessRef
from everdict_dagster.records.specs.commands import CommandHarnessSpec
from everdict_dagster.records.specs.harnesses import HttpHarnessSpec, ModelHarnessSpec, PythonHarnessSpec
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store.registry import Entry

if TYPE_CHECKING:
    from everdict_dagster.harnesses.http import HttpHarness

_LIKE_A_VERSION = re.compile(r"v?\d{1,3}(\.\d.*)?|[0-9a-f]{12}")


@dataclass(frozen=True)
class _Built:
    harness: Harness
    model: Model | None = None
    source_digest: str | None = None
    why_not_runnable: Callable[[Case], str | None] | None = None
    start: Callable[[], object] = lambda: None
    opened: list[Opened] = field(default_factory=list)
    service: "HttpHarness | None" = None


@dataclass(frozen=True)
class HarnessKind:
    spec: type[Versioned]
    build: Callable[[Context, Any, Resolved, str | None], _Built]
    """From its spec, and the runtime that a judge may have chosen for it."""
    has_source: bool = True
    """The project's files make it what it is, so its evaluations freeze the git revision."""
    in_box: bool = False
    retries_itself: bool = False
    reads_pointers: bool = False


def _python(context: Context, spec: PythonHarnessSpec, resolved: Resolved, runtime: str | None) -> _Built:
    from everdict_dagster.harnesses import python
    from everdict_dagster.harnesses.isolated import IsolatedHarness, can_isolate
    from everdict_dagster.harnesses.paced import PacedHarness

    if can_isolate(spec):
        apart = IsolatedHarness(spec, context.folder, spec.params)
        return _Built(PacedHarness(apart), source_digest=apart.source_digest, start=apart.start, opened=apart.opened)
    here = python.PythonHarness(spec, context.folder, spec.params)
    source_digest = python.source_digest(spec, context.folder)
    return _Built(PacedHarness(here), source_digest=source_digest, opened=here.watcher.seen)


def _command(context: Context, spec: CommandHarnessSpec, resolved: Resolved, runtime: str | None) -> _Built:
    from everdict_dagster.harnesses.command import CommandHarness, why_not_runnable

    place = context.runtimes.choose(runtime or spec.runtime)
    return _Built(
        CommandHarness(spec, place, context.scrub.also(named=spec.secrets)), why_not_runnable=why_not_runnable
    )


def _model(context: Context, spec: ModelHarnessSpec, resolved: Resolved, runtime: str | None) -> _Built:
    model = bind_model(context, spec.model, spec.provider, resolved)
    harness = ModelHarness(spec, model)
    return _Built(harness, model, why_not_runnable=harness.why_not_runnable)


def _http(context: Context, spec: HttpHarnessSpec, resolved: Resolved, runtime: str | None) -> _Built:
    from everdict_dagster.harnesses.http import HttpHarness

    harness = HttpHarness(spec, context.scrub)
    if harness.settings:  # one version can then mean several services, which share no result
        resolved.parts.append(digest(harness.settings))
    return _Built(harness, why_not_runnable=harness.why_not_runnable, service=harness)


def _with_pointers(context: Context, spec: Any, resolved: Resolved, runtime: str | None) -> _Built:
    from everdict_dagster.harnesses.pointers import PointedHarness

    kind = HARNESS_KINDS[spec.kind]
    if kind.reads_pointers or not spec.has_pointers:
        return kind.build(context, spec, resolved, runtime)
    built = kind.build(context, spec.replace(subject="flow"), resolved, runtime)
    return replace(built, harness=PointedHarness(built.harness, spec, spec.subject))


HARNESS_KINDS = {
    "python": HarnessKind(PythonHarnessSpec, _python),
    "command": HarnessKind(CommandHarnessSpec, _command, in_box=True),
    "model": HarnessKind(ModelHarnessSpec, _model, has_source=False, retries_itself=True),
    "http": HarnessKind(HttpHarnessSpec, _http, has_source=False, reads_pointers=True),
}


@dataclass(frozen=True)
class Agent:
    ref: HarnessRef
    kind: HarnessKind
    harness: GuardedHarness
    model: Model | None
    entries: list[Entry]
    """The versions to register when it is used."""
    why_not_runnable: Callable[[Case], str | None] | None = None
    start: Callable[[], object] = lambda: None
    """Lets it begin to get ready in the background, once it is known that it will be used."""
    opened: list[Opened] = field(default_factory=list)
    """The project files that it has opened so far."""
    service: "HttpHarness | None" = None
    user: SimulatedUser | None = None

    @property
    def models(self) -> list[Model]:
        """Those that we call for its runs."""
        return list(filter(None, [self.model, self.user.model if self.user else None]))

    @property
    def refusers(self) -> "list[Model | HttpHarness | None]":
        """Those that may turn its set-up down."""
        return [*self.models, self.service]


def build_agent(context: Context, reference: str, *, runtime: str | None = None) -> Agent:
    if (variants := context.variants(reference)) != [reference]:
        raise InputError(f"The harness {reference!r} has a matrix. Name one of its variants, such as {variants[0]!r}.")
    name, version = names.split_reference(reference)
    declared = [spec.version for spec in context.config.harnesses if spec.id == name]
    if None in declared and version not in (names.LATEST, *declared):
        agent = build_agent(context, name, runtime=runtime)
        if agent.ref.version != version:
            raise InputError(f"The harness {name!r} has changed since it was {reference}. It is now {agent.ref}.")
        return agent

    spec, resolved = context.resolve("harness", reference), Resolved()
    kind = HARNESS_KINDS[spec.kind]
    built = _with_pointers(context, spec, resolved, runtime)
    # Committing a larger budget or a mended judge must not throw paid runs away.
    apart = {"everdict.yaml", *(judge.source_file for judge in context.config.judges if judge.source_file)}
    revision, tree = sources.git_state(context.folder, apart) if kind.has_source else (None, None)
    version = spec.version or digest([spec.to_json(), resolved.parts, built.source_digest])[:12]
    resolved.add("harness", spec.replace(version=version))
    ref = HarnessRef(
        id=spec.id,
        version=version,
        digest=digest(resolved.parts),
        subject=spec.subject,
        variant=spec.variant,
        source_digest=built.source_digest,
        git_revision=revision,
        git_tree=tree,
    )
    return Agent(
        ref,
        kind,
        GuardedHarness(built.harness, context.cleaner(spec.secrets)),
        built.model,
        resolved.entries,
        built.why_not_runnable,
        built.start,
        built.opened,
        service=built.service,
    )


def default_harness(context: Context, suite: SuiteSpec, name: str | None) -> str:
    """The one that the evaluation's header or name names, else the suite's own."""
    stored = context.store.find(suite.id, name) if name else None
    if stored and stored.harness:
        unversioned = any(spec.id == stored.harness.id and not spec.version for spec in context.config.harnesses)
        return stored.harness.id if unversioned else str(stored.harness)
    if name and (named := _harness_in(context, name)):
        return named
    own = [names.split_reference(reference) for reference in suite.harnesses]
    if not own:
        raise InputError(f"The suite {suite.id!r} has no harness. List one under `harnesses`.")
    if len({harness_id for harness_id, _ in own}) > 1:
        choices = ", ".join(suite.harnesses)
        raise InputError(f"The suite {suite.id!r} has several harnesses. Choose one of {choices} with --harness.")
    versions = [version for _, version in own]
    return own[0][0] if names.LATEST in versions else f"{own[0][0]}@{names.latest(versions)}"


def _harness_in(context: Context, name: str) -> str | None:
    """`agent@2.0.0@again` names one, and `nightly@monday` none. A slip such as `agnet@2.0.0` does, and is refused."""
    if "@" not in name:
        return None
    harness_id, version = name.split("@")[:2]
    known = {(spec.id, spec.version) for spec in context.config.harnesses}
    known |= {(entry.spec["id"], entry.spec["version"]) for entry in context.store.registry.entries("harness")}
    is_meant = (harness_id, version) in known or (
        (version == names.LATEST or _LIKE_A_VERSION.fullmatch(version))
        and get_close_matches(harness_id, [known_id for known_id, _ in known], cutoff=0.75)
    )
    return f"{harness_id}@{version}" if is_meant else None
