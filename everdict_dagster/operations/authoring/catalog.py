"""Listing, registering and tagging the versions of judges and rubrics."""

from collections.abc import Sequence

from everdict_dagster.operations.build.judges import with_version
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import ConflictError, InputError
from everdict_dagster.records.base.versioned import Kind, Versioned
from everdict_dagster.records.results.authoring import VersionListing
from everdict_dagster.store.registry import Entry

MOST_TAGS, LONGEST_TAG = 20, 60


def list_versions(context: Context, kind: Kind) -> list[VersionListing]:
    registry, own = context.store.registry, context.store.workspace
    registered = {(entry.spec["id"], entry.spec["version"]): entry for entry in registry.entries(kind)}
    declared = {(spec.id, spec.version): Entry(kind, spec.identity) for spec in _declared(context, kind)}
    tags = registry.tags(kind)
    return [
        VersionListing(
            id=entry.spec["id"],
            version=entry.spec["version"],
            kind=entry.spec.get("kind", kind),
            description=entry.spec.get("description"),
            owner=entry.shared_by or own,
            version_tags=tags.get(key, []),
            declared=key in declared,
            registered=key in registered,
        )
        for key, entry in sorted((registered | declared).items(), key=lambda item: item[0][0])
    ]


def _declared(context: Context, kind: Kind) -> list[Versioned]:
    if kind != "judge":
        return context.config.declared(kind)
    return [spec if spec.version else with_version(context, context.frozen(spec)) for spec in context.config.judges]


def check_free(context: Context, kind: Kind, spec: Versioned) -> None:
    """A version that the project file declares is taken, though it may not have been used yet."""
    for declared in context.config.declared(kind):
        if declared.reference == spec.reference and context.frozen(declared).identity != spec.identity:
            raise ConflictError(
                f"The project file has the {kind} {spec.reference} with other content. Use a new `version`."
            )
    context.store.registry.check([Entry(kind, spec.identity)])


def register(context: Context, kind: Kind, spec: Versioned, also: Sequence[Entry] = ()) -> VersionListing:
    check_free(context, kind, spec)
    context.store.registry.register([Entry(kind, spec.identity), *also])
    return listing_of(context, kind, spec)


def listing_of(context: Context, kind: Kind, spec: Versioned) -> VersionListing:
    return next(one for one in list_versions(context, kind) if (one.id, one.version) == (spec.id, spec.version))


def set_tags(context: Context, kind: Kind, spec: Versioned, tags: Sequence[str]) -> VersionListing:
    """Labels outside the version, replaced whole."""
    cleaned = list(dict.fromkeys(filter(None, map(str.strip, tags))))
    if len(cleaned) > MOST_TAGS or any(len(tag) > LONGEST_TAG for tag in cleaned):
        raise InputError(f"`tags` may be up to {MOST_TAGS}, of up to {LONGEST_TAG} characters each.")
    if (listing := listing_of(context, kind, spec)).owner != context.store.workspace:
        raise InputError(f"{spec.reference} is shared, and only its owner can tag it.")
    context.store.registry.set_tags(kind, listing.id, listing.version, cleaned)
    return listing.replace(version_tags=cleaned)
