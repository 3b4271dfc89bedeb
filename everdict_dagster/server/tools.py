"""The HTTP operations as MCP tools. A tool call is a request to the same app, so no rule exists twice."""

import asyncio
import json
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx2
from fastapi import FastAPI
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from everdict_dagster.project import Project
from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.records.base.json import Json

TOKEN_VARIABLE = "EVERDICT_TOKEN"
_COMPONENT = "#/components/schemas/"


@dataclass(frozen=True)
class _Operation:
    method: str
    path: str
    in_query: list[str]
    has_body: bool
    body_argument: str | None
    """Set if the body is one of several shapes, which cannot be spread over the tool's arguments."""
    tool: types.Tool


def _operations(document: Json) -> dict[str, _Operation]:
    components, found = document["components"]["schemas"], {}
    for path, methods in document["paths"].items():
        for method, described in methods.items():
            parameters = described.get("parameters", [])
            properties = {parameter["name"]: parameter["schema"] for parameter in parameters}
            required = [parameter["name"] for parameter in parameters if parameter["required"]]
            body = described.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
            argument = None
            if body and "$ref" in body:
                shape = components[body["$ref"].removeprefix(_COMPONENT)]
                properties, required = properties | shape["properties"], required + shape.get("required", [])
            elif body:
                argument = body["title"].lower()
                properties, required = properties | {argument: body}, [*required, argument]
            tool = types.Tool(
                name=described["operationId"],
                description=described["description"],
                input_schema=_standing_alone(
                    {"type": "object", "properties": properties, "required": required}, components
                ),
                annotations=types.ToolAnnotations(read_only_hint=method == "get"),
            )
            in_query = [parameter["name"] for parameter in parameters if parameter["in"] == "query"]
            found[tool.name] = _Operation(method.upper(), path, in_query, bool(body), argument, tool)
    return found


def _standing_alone(schema: Json, components: dict[str, Json]) -> Json:
    needed: dict[str, Json] = {}
    while more := set(re.findall(f'{_COMPONENT}([^"]+)', json.dumps([schema, needed]))) - needed.keys():
        needed |= {name: components[name] for name in more}
    return json.loads(json.dumps(schema | {"$defs": needed}).replace(_COMPONENT, "#/$defs/"))


def create_server(app: FastAPI, token: str = "") -> Server[Any]:
    """Over HTTP each call carries its own token. Over stdio, `token` stands for all."""
    operations = _operations(app.openapi())

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[operation.tool for operation in operations.values()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        arguments, operation = dict(call.arguments or {}), operations.get(call.name)
        if operation is None:
            return _result({"error": {"code": "not-found", "message": f"There is no tool {call.name!r}."}}, failed=True)
        if missing := [name for name in operation.tool.input_schema["required"] if arguments.get(name) in (None, "")]:
            return _result({"error": {"code": "bad-input", "message": f"`{missing[0]}` is missing."}}, failed=True)
        # Dots too, or a value of `..` would lead to another route.
        path = re.sub(
            r"\{(\w+)\}", lambda slot: quote(str(arguments.pop(slot[1])), safe="").replace(".", "%2E"), operation.path
        )
        query = {name: value for name in operation.in_query if (value := arguments.pop(name, None)) is not None}
        body = arguments[operation.body_argument] if operation.body_argument else arguments
        authorization = context.request.headers["authorization"] if context.request else f"Bearer {token}"
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://everdict") as client:
            reply = await client.request(
                operation.method,
                path,
                params=query,
                json=body if operation.has_body else None,
                headers={"authorization": authorization},
            )
        return _result(reply.json(), failed=not reply.is_success)

    about = "Evaluations of AI agents: judges, rubrics, people's judgments, scorecards and comparisons."
    return Server("everdict", instructions=about, on_list_tools=list_tools, on_call_tool=call_tool)


def _result(value: Json, *, failed: bool) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=json.dumps(value, ensure_ascii=False))],
        structured_content=value if isinstance(value, dict) else {"data": value},
        is_error=failed,
    )


def serve_stdio(project: Project) -> None:
    """As the token in EVERDICT_TOKEN, else as the local user with the role member."""
    from everdict_dagster.server.app import create_app

    token = os.environ.get(TOKEN_VARIABLE, "")
    if token and project.access.authenticate(token) is None:
        raise SetupError(f"{TOKEN_VARIABLE} holds no live token of this store.")
    local = project.access.local_member()
    server = create_server(create_app(project, None if token else lambda _: local), token)

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())
