"""What a span's attributes mean, by the GenAI conventions, OpenInference, MLflow and their relatives."""

from contextlib import suppress
from functools import cached_property
from typing import Literal, TypeAlias

from everdict_dagster.importers.traces import messages
from everdict_dagster.importers.traces.spans import Span, SpanEvent, first_of
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.trace_mapping import TraceMapping

Kind: TypeAlias = Literal["llm", "tool", "other"]

_KIND_KEYS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "mlflow.spanType",
    "traceloop.span.kind",
    "langsmith.span.kind",
    "langfuse.observation.type",
    "span.kind",
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm", "chat_model", "generation"), "llm"),
    **dict.fromkeys(("execute_tool", "tool", "function"), "tool"),
    **dict.fromkeys(("invoke_agent", "create_agent", "invoke_workflow", "agent", "chain", "workflow"), "other"),
    **dict.fromkeys(("embeddings", "embedding", "retrieval", "retriever", "reranker"), "other"),
}
_MODEL = ("gen_ai.request.model", "gen_ai.response.model", "mlflow.llm.model", "llm.model_name", "embedding.model_name")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_COST = ("everdict.cost.usd", "gen_ai.usage.cost", "llm.cost.total", "operation.cost")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_CALL_ID = ("gen_ai.tool.call.id", "tool.call_id", "tool_call.id", "tool.id", "ai.toolCall.id")
_TOOL_ARGS = (
    "gen_ai.tool.call.arguments",
    "tool.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "tool.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
)
_INPUT = (
    "gen_ai.input.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "everdict.input",
    "mlflow.spanInputs",
    "gcp.vertex.agent.llm_request",
    "ai.prompt.messages",
    "ai.prompt",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "input.value",
    "input",
)
_OUTPUT = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "everdict.output",
    "mlflow.spanOutputs",
    "gcp.vertex.agent.llm_response",
    "ai.response.text",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "final_result",
    "output.value",
    "output",
)
_FLATTENED = ("llm.input_messages.", "llm.output_messages.", "gen_ai.prompt.", "gen_ai.completion.")
_DETAILS_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def amount(value: Json) -> float | None:
    """A count or a price. Text that holds a number is one."""
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and 0 <= (number := float(value)) < 2**53:
            return number
    return None


def model_call(model: Json, tokens: tuple[Json, Json], usd: Json = None, cached: tuple[Json, Json] = (0, 0)) -> Event:
    """`tokens` are in and out. `cached` are those among the first that were read from and written to a cache."""
    sent, received, read, written = (None if (n := amount(given)) is None else int(n) for given in (*tokens, *cached))
    event = traces.llm_call(as_text(model or "unknown"), sent, received, amount(usd))
    return event | {key: count for key, count in (("cacheReadTokens", read), ("cacheWriteTokens", written)) if count}


class Reading:
    """One span, understood."""

    def __init__(self, span: Span, mapping: TraceMapping) -> None:
        self.span, self._mapping = span, mapping
        self.logs: list[SpanEvent] = []
        self._values = _unflattened(span.attributes) | self._in_events() | span.attributes
        self.call = self._model_call()
        self.kind = self._kind()

    def _in_events(self) -> dict[str, Json]:
        """The messages that span events carry, under the names of the attributes that replaced those events."""
        found: dict[str, Json] = {}
        for event in self.span.events:
            body = decoded(event.attributes.get("gen_ai.event.content"))
            body = body if isinstance(body, dict) else event.attributes
            if event.name in _DETAILS_EVENTS:
                found |= event.attributes
            elif role := _MESSAGE_EVENTS.get(event.name):
                found.setdefault("gen_ai.input.messages", []).append(body | {"role": role})
            elif event.name == "gen_ai.choice":
                said = decoded(body.get("message"))
                if not (isinstance(said, dict) and said.keys() & {"role", "content", "tool_calls"}):
                    said = body | {"content": first_of(body, "message", "content")}
                found.setdefault("gen_ai.output.messages", [{"role": "assistant"} | said])
            else:
                self.logs.append(event)
        return found

    def value(self, *keys: str) -> Json:
        for key in keys:
            if (found := self._values.get(key, self.span.resource.get(key))) is not None:
                return found
        return None

    def _inside(self, key: str, name: str) -> Json:
        holder = decoded(self.value(key))
        return holder.get(name) if isinstance(holder, dict) else None

    def _model_call(self) -> Event:
        mapping, usage = self._mapping, "mlflow.chat.tokenUsage"
        sent, received, usd = (
            self._inside(*nested) if (found := self.value(*keys)) is None else found
            for keys, nested in (
                ((*mapping.input_tokens, *_INPUT_TOKENS), (usage, "input_tokens")),
                ((*mapping.output_tokens, *_OUTPUT_TOKENS), (usage, "output_tokens")),
                ((*mapping.cost_usd, *_COST), ("mlflow.llm.cost", "total_cost")),
            )
        )
        cached = self.value(*_CACHE_READ), self.value(*_CACHE_WRITE)
        return model_call(self.value(*mapping.model, *_MODEL), (sent, received), usd, cached)

    def _kind(self) -> Kind:
        """What the span says it is counts first: tools and agents carry model attributes too."""
        for key in _KIND_KEYS:
            if key in self._values and (kind := _KINDS.get(str(self._values[key]).lower())):
                return kind
        if first_of(self._values, *self._mapping.tool_name, *_TOOL_NAME):
            return "tool"
        return "llm" if "cost" in self.call or first_of(self._values, *self._mapping.model, *_MODEL) else "other"

    @property
    def input(self) -> Json:
        return self.value(*_INPUT)

    @property
    def output(self) -> Json:
        return self.value(*self._mapping.message_text, *_OUTPUT)

    @cached_property
    def request(self) -> list[Event]:
        system = messages.system_events(self.value("gen_ai.system_instructions"))
        said = self._said(self.input, "user")
        return [event for event in system if event not in said] + said

    @cached_property
    def reply(self) -> list[Event]:
        return self._said(self.output, "assistant")

    def _said(self, value: Json, role: str) -> list[Event]:
        if self.kind != "llm":
            return messages.events_in(value, role, loosely=True)
        if decoded(value) in (None, "", [], {}):
            return []
        said = messages.events_in(value, role)
        # Data of no known shape is kept as text. A message with no content is known, and says nothing.
        return said if said or '"role"' in as_text(value) else [traces.message(role, as_text(value))]

    @property
    def own_message(self) -> Event | None:
        """Of a span that stands for one message."""
        keys = [*self._mapping.message_text, "message.content"]
        role = self.value("everdict.message.role")
        if (text := self.value(*keys, *(_OUTPUT if role else ()))) is None:
            return None
        return traces.message(role if role in ("user", "system") else "assistant", as_text(text))

    @property
    def tool_name(self) -> str:
        return str(self.value(*self._mapping.tool_name, *_TOOL_NAME) or self.span.name.removeprefix("execute_tool "))

    @property
    def tool_call_id(self) -> str:
        return str(self.value(*self._mapping.tool_call_id, *_TOOL_CALL_ID) or "")

    @property
    def tool_args(self) -> Json:
        return decoded(self._payload(*self._mapping.tool_args, *_TOOL_ARGS, *_INPUT))

    @property
    def tool_result(self) -> tuple[str, bool]:
        """Its text, and whether it succeeded."""
        output = self._payload(*self._mapping.tool_result, *_TOOL_RESULT, *_OUTPUT)
        flagged = messages.reports_error(decoded(output)) or self.value("gen_ai.tool.status") == "error"
        return as_text(self.error or "" if output is None else output), self.error is None and not flagged

    def _payload(self, *keys: str) -> Json:
        """A tool's arguments or result, which some producers dress as a message."""
        key = next((key for key in keys if self.value(key) is not None), "")
        value = self.value(key)
        if key in ("gen_ai.input.messages", "gen_ai.output.messages") and not isinstance(decoded(value), str):
            for event in messages.events_in(value, "assistant"):
                return first_of(event, "args", "output", "text")
        return value

    @cached_property
    def error(self) -> str | None:
        declared = self.value("error.type")
        if self.span.error is None and declared is None:
            return None
        raised = (event.attributes.get("exception.message") for event in self.logs)
        return as_text(self.span.error or next(filter(None, raised), declared) or f"{self.span.name} failed")


def _unflattened(attributes: dict[str, Json]) -> dict[str, Json]:
    """Lists of messages, from keys such as `llm.input_messages.0.message.role`."""
    trees: dict[str, Json] = {}
    for key, value in attributes.items():
        if key.startswith(_FLATTENED) and (steps := key.split("."))[2].isdecimal():
            node = trees.setdefault(".".join(steps[:2]), {})
            for step in steps[2:-1]:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node.setdefault(steps[-1], value)
    return {key: _with_lists(tree) for key, tree in trees.items()}


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_with_lists(node[index]) for index in sorted(node, key=int)]
    if list(node) == ["message"]:
        return _with_lists(node["message"])
    return {key: _with_lists(value) for key, value in node.items()}
