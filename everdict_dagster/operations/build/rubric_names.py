"""Telling a rubric's name from a rubric's text. Judging by a name alone gives verdicts that mean nothing."""

import re
from difflib import get_close_matches

from everdict_dagster.judges.library.rubrics import RUBRICS
from everdict_dagster.operations.context import Context
from everdict_dagster.records.specs.rubrics import BUNDLED

_NAME = re.compile(r"[\w.+-]+( [\w-]+)?(@\S+)?")
_NEAR = 0.85


def why_not_text(context: Context, text: object, *, bundled_too: bool) -> str | None:
    """For a judge's `rubric` that is, or nearly is, the id of a rubric."""
    if not (isinstance(text, str) and _NAME.fullmatch(text.strip())):
        return None
    ids = {_plain(rubric.id.removeprefix(BUNDLED)): rubric.id for rubric in RUBRICS if bundled_too}
    ids |= {_plain(rubric.id): rubric.id for rubric in context.config.rubrics}
    if not (close := get_close_matches(_plain(text.partition("@")[0]), ids, n=1, cutoff=_NEAR)):
        return None
    return (
        f"Its `rubric` is just the text {text!r}, which is all that the model would be told. "
        f"Write `rubric: {{id: {ids[close[0]]}}}`, or say in a sentence what is to be judged."
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
