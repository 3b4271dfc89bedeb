"""The site. Its pages are links and plain forms, and one small script adds keys and live updates."""

from everdict_dagster.server.pages import access, evaluations, judges, rendering, review
from everdict_dagster.server.pages.rendering import page

ROUTERS = [rendering.router, access.router, evaluations.router, review.router, judges.router]

__all__ = ["ROUTERS", "page"]
