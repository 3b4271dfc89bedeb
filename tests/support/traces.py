"""Making spans and reading the runs that they give."""

import json

from everdict_dagster.importers.traces.reading import read_runs
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.trace_mapping import TraceMapping

TRACE = "ab" * 16


CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}


def read(*paths, **mapping):
    return list(read_runs(paths, {}, {}, validated(TraceMapping, mapping)))


def span(number, attributes, *, parent=None, start=None, end=None, trace=TRACE, **rest):
    start = number if start is None else start
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"step {number}",
        "startTimeUnixNano": str(10**18 + start * 10**6),
        "endTimeUnixNano": str(10**18 + (end or start + 1) * 10**6),
        "attributes": [{"key": key, "value": wrapped(value)} for key, value in attributes.items()],
        **rest,
    }


def wrapped(value):
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def tokens(sent, received):
    return {"gen_ai.usage.input_tokens": sent, "gen_ai.usage.output_tokens": received}


def told(run):
    fields = {"message": ("role", "text"), "tool_call": ("name", "args"), "tool_result": ("ok", "output")}
    return [tuple(map(event.get, fields[event["kind"]])) for event in run.trace if event["kind"] in fields]


def spent(run):
    usage = Usage.of_trace(run.trace)
    return usage.calls, usage.input_tokens, usage.output_tokens
