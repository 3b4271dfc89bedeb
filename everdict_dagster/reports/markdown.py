"""A page as Markdown, for the Dagster UI and for pull requests."""

import re

from everdict_dagster.reports.page import Page, Table

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$!#]")
# Escapes do not stop a bare address from becoming a link, or a name from notifying someone. A word joiner does.
_SELF_LINKING = re.compile(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=@)(?=[A-Za-z])")


def unlinked(text: str) -> str:
    return _SELF_LINKING.sub("\u2060", text)


def escape(text: str) -> str:
    return unlinked(_MARKUP.sub(r"\\\g<0>", " ".join(text.split())))


def table_markdown(table: Table) -> str:
    rule = ["--:" if position in table.figures else ":--" for position in range(len(table.columns))]
    rows = [map(escape, table.columns), rule, *(map(escape, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def page_markdown(page: Page) -> str:
    blocks = [f"### {escape(page.title)}"] if page.title else []
    blocks += map(escape, page.lines)
    for table in page.tables:
        if table.rows:
            blocks += [f"**{escape(table.title)}**"] if table.title else []
            blocks.append(table_markdown(table))
    return "\n\n".join(blocks) + "\n"
