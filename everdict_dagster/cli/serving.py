"""`everdict view`, `everdict serve`, `everdict mcp` and `everdict token`."""

import threading
from types import ModuleType
from typing import Annotated, Literal

import typer

from everdict_dagster.cli.shell import JsonOption, ProjectOption, RuntimeOption, open_project, show, show_lines
from everdict_dagster.records.base.errors import SetupError

commands = typer.Typer()
tokens = typer.Typer(help="Tokens for `everdict serve`.", no_args_is_help=True)


def _server() -> ModuleType:
    try:
        from everdict_dagster import server
    except ModuleNotFoundError as cause:
        raise SetupError(f"This needs an extra: install the package with `[serve]` ({cause}).") from cause
    return server


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="Put a TLS proxy in front of any other than the loopback.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8750,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the site, the HTTP API and MCP. The first start prints a sign-in link."""
    server, opened = _server(), open_project(project, runtime)

    def announce(url: str) -> None:
        first = not any(not access.revoked for access in opened.access.tokens())
        link = f"{url}/ui/sign-in?token={opened.access.create_token(role='admin')[0]}" if first else None
        advice = f"Sign in, as an admin: {link}" if link else "For a new sign-in token: everdict token create"
        show_lines(as_json, {"url": url, "signIn": link}, f"Serving on {url} (API: /openapi.json, MCP: /mcp)", advice)

    server.serve(opened, host, port, announce)


@commands.command()
def view(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8750,
    browser: Annotated[bool, typer.Option(help="Open the browser.")] = True,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open the site on this machine, signed in."""
    import webbrowser

    def announce(url: str, link: str, for_browser: str) -> None:
        show_lines(as_json, {"url": url, "signIn": link}, f"Serving on {url}. Ctrl-C ends it.", f"Open: {link}")
        if browser:  # opening may wait for the browser, which waits for the server
            threading.Thread(target=webbrowser.open, args=[for_browser], daemon=True).start()

    _server().view(open_project(project, runtime), port, announce)


@commands.command()
def mcp(project: ProjectOption = None, runtime: RuntimeOption = None) -> None:
    """Serve the MCP tools over stdio, as EVERDICT_TOKEN or else as you, with the role member."""
    _server().serve_stdio(open_project(project, runtime, keep_stdout=True))


@tokens.command()
def create(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Whose it is. Default: yours.")] = None,
    role: Annotated[Literal["viewer", "member", "admin"], typer.Option()] = "member",
    service: Annotated[bool, typer.Option("--service", help="It is an app's, not a person's.")] = False,
    workspace: Annotated[str | None, typer.Option(help="Default: the project's.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a token. Only its hash is stored, so it is shown this once."""
    token, access = open_project(project, workspace=workspace).access.create_token(name, role=role, service=service)
    show_lines(as_json, access.to_json() | {"token": token}, token)


@tokens.command("list")
def list_tokens(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """List the tokens of all workspaces."""
    from everdict_dagster.reports.page import Page, Table

    found = open_project(project).access.tokens()
    rows = [
        (one.id, one.workspace, one.principal.kind, one.principal.id, "revoked" if one.revoked else one.role)
        for one in found
    ]
    show(as_json, found, lambda: Page("", tables=[Table("", ("Id", "Workspace", "Kind", "Name", "Role"), rows)]))


@tokens.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID")], project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """End a token, at once."""
    open_project(project).access.revoke(token_id)
    show_lines(as_json, {"revoked": token_id}, "Revoked.")
