"""`everdict serve`: the site, the HTTP API and the same operations as MCP tools."""

from everdict_dagster.server.app import create_app, serve, view
from everdict_dagster.server.tools import serve_stdio

__all__ = ["create_app", "serve", "serve_stdio", "view"]
