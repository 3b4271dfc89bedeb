"""The templates, with every value escaped."""

from functools import cache
from typing import TYPE_CHECKING

from everdict_dagster.records.base.json import as_text
from everdict_dagster.reports import page

if TYPE_CHECKING:
    import jinja2


@cache
def environment() -> "jinja2.Environment":
    import jinja2

    from everdict_dagster.reports import links, rich_text, steps

    made = jinja2.Environment(
        loader=jinja2.PackageLoader("everdict_dagster.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=rich_text.legible,
        auto_reload=False,
    )
    figures = (page.percent, page.percent_range, page.number, page.number_range, page.dollars, page.duration)
    texts = (page.brief, page.opening, page.counted, page.spending, as_text, rich_text.rich)
    made.filters.update({function.__name__: function for function in (*figures, *texts)})
    made.filters.update(outcome=page.outcome_of, whole="{:,}".format, moment="{:%Y-%m-%d %H:%M} UTC".format)
    made.tests.update(image=rich_text.is_image)
    made.globals.update(address=links.address, Links=links.Links)
    made.globals.update(steps_of=steps.steps_of, parting=steps.parting, first_other_call=steps.first_other_call)
    return made


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)
