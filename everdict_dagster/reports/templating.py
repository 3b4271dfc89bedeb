"""The templates, with every value escaped."""

from functools import cache
from typing import TYPE_CHECKING

from everdict_dagster.reports import page

if TYPE_CHECKING:
    import jinja2


@cache
def environment() -> "jinja2.Environment":
    import jinja2

    made = jinja2.Environment(
        loader=jinja2.PackageLoader("everdict_dagster.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(
        percent=page.percent,
        number=page.number,
        brief=page.brief,
        clipped=page.clipped,
        indented=page.indented,
        outcome=page.outcome_of,
    )
    return made


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)
