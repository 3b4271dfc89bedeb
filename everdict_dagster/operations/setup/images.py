"""`everdict image bake`."""

from collections.abc import Callable, Sequence

from everdict_dagster.operations.context import Context
from everdict_dagster.sandbox import images


def bake_image(
    context: Context,
    *,
    base: str | None,
    tag: str | None,
    pip: Sequence[str],
    npm: Sequence[str],
    network: str | None,
    log: Callable[[str], None],
) -> str:
    tag = tag or images.DEFAULT_IMAGE
    recipe = images.dockerfile(base or images.default_base(), pip, npm)
    context.runtimes.docker().bake(recipe, tag, network=network, log=log)
    return tag
