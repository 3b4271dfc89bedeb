import asyncio
import json
import urllib.request

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3

from everdict_dagster import record_usage
from everdict_dagster.harnesses import recording, results
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.providers.transport import Transport
from everdict_dagster.records.base.errors import EverdictWarning
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.traces import Usage, of_kind
from tests.support.samples import MATCH, builtin
from tests.support.tool_model import ToolModel, chat, responses

CASE = Case(id="c", task="parcel-1")
ASKED = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": CASE.task}]}
FORBID = builtin("tool-calls", forbid=["look"])


@pytest.fixture
def model():
    recording.listen()
    with ToolModel() as server:
        server.chat = f"{server.url}/chat/completions"
        yield server


def names(recorder, kind):
    return [event["name"] for event in of_kind(recorder.events, kind)]


@pytest.mark.parametrize("client", [httpx, httpx2, requests])
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_seen_through_each_client(model, client, stream):
    with recording.observe() as recorder:
        if not stream:
            client.post(model.chat, json=ASKED)
        elif client is requests:
            assert list(requests.post(model.chat, json=ASKED | {"stream": True}, stream=True).iter_lines())
        else:
            with client.stream("POST", model.chat, json=ASKED | {"stream": True}) as response:
                assert list(response.iter_lines())
    assert (Usage.of_trace(recorder.events).tokens, names(recorder, "tool_call")) == (100, ["look"])


@pytest.mark.parametrize(
    ("faults", "outage"),
    [([429], "status 429"), ([None, 503], "status 503"), (["drop"], "connection"), ([400], None), ([500, None], None)],
)
def test_a_failed_call_is_an_error_and_an_outage_only_if_it_is_the_last(model, faults, outage):
    model.faults = list(faults)
    with recording.observe() as recorder:
        for fault in faults:
            try:
                httpx.post(model.chat, json=ASKED)
            except httpx.RemoteProtocolError:
                assert fault == "drop"
    assert outage in recorder.provider_outage if outage else recorder.provider_outage is None
    statuses = [None if fault == "drop" else fault for fault in faults if fault]
    assert [event.get("status") for event in of_kind(recorder.events, "error")] == statuses
    assert Usage.of_trace(recorder.events).calls == faults.count(None)


def through_aiohttp(url, request):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=request) as response:
            await response.read()

    asyncio.run(post())


def through_urllib(url, request):
    with urllib.request.urlopen(url, json.dumps(request).encode()) as response:
        response.read()


def through_urllib3(url, request):
    urllib3.request("POST", url, json=request)


@pytest.mark.parametrize("post", [through_aiohttp, through_urllib, through_urllib3])
def test_a_call_is_seen_through_the_lower_clients(model, post):
    with recording.observe() as recorder:
        post(model.chat, ASKED)
    assert (Usage.of_trace(recorder.events).tokens, names(recorder, "tool_call")) == (100, ["look"])


@pytest.mark.parametrize("post", [through_aiohttp, through_urllib3])
def test_an_outage_is_seen_through_the_lower_clients(model, post):
    model.faults = [503]
    with recording.observe() as recorder:
        post(model.chat, ASKED)
    assert "status 503" in recorder.provider_outage


def test_bedrocks_converse_is_read(model):
    request = {"messages": [{"role": "user", "content": [{"text": CASE.task}]}]}
    with recording.observe() as recorder:
        through_urllib3(f"{model.url}/model/amazon.nova-lite-v1%3A0/converse", request)
    assert (Usage.of_trace(recorder.events).tokens, names(recorder, "tool_call")) == (100, ["look"])
    assert of_kind(recorder.events, "llm_call")[0]["model"] == "amazon.nova-lite-v1:0"


async def own_call(url):
    transport = Transport(url, {}, 30, Scrubber([]))
    response = await transport.post("/chat/completions", json.dumps(ASKED).encode(), {})
    await transport.close()
    return response.status


def test_our_own_calls_are_not_the_agents(model):
    with recording.observe() as recorder:
        assert asyncio.run(own_call(model.url)) == 200
    assert recorder.events == []


def test_a_stream_that_is_not_read_is_a_call_of_unknown_cost(model):
    with recording.observe() as recorder, httpx.stream("POST", model.chat, json=ASKED | {"stream": True}):
        pass
    assert (Usage.of_trace(recorder.events).unpriced_calls, names(recorder, "span")) == (1, ["unread"])


@pytest.mark.parametrize("told", [[(80, 20), (80, 20)], [(160, 40)], [(5, 20), (5, 20)]])
def test_usage_that_is_also_recorded_counts_once_at_the_recorded_price(model, told):
    with recording.observe() as recorder:
        for _ in range(2):
            httpx.post(model.chat, json=ASKED)
        for tokens in told:
            record_usage("mine", *tokens, usd=1 / len(told))
    assert (Usage.of_trace(recorder.events).output_tokens, Usage.of_trace(recorder.events).usd) == (40, 1)


def answered(url, request, reply):
    """Nothing is sent: the client's transport gives the reply."""
    recording.listen()
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)))
    with recording.observe() as recorder:
        client.post(url, json=request)
    return recorder


def test_a_known_endpoint_gives_its_own_price():
    reply = chat("gpt-4o-mini", {}, "yes")[0]
    usual, priority = (
        Usage.of_trace(answered("https://api.openai.com/v1/chat/completions", ASKED, reply | tier).events).usd
        for tier in ({}, {"service_tier": "priority"})
    )
    assert priority > usual == pytest.approx((80 * 0.15 + 20 * 0.6) / 1e6)


def test_gemini_is_read():
    content = {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {}}}]}
    reply = {"candidates": [{"content": content}], "usageMetadata": {"promptTokenCount": 8, "candidatesTokenCount": 2}}
    request = {"contents": [{"role": "user", "parts": [{"text": "Where?"}]}]}
    recorder = answered("http://127.0.0.1/v1beta/models/gemini-2.5-flash:generateContent?key=k", request, reply)
    assert (Usage.of_trace(recorder.events).tokens, names(recorder, "tool_call")) == (10, ["look"])


def test_a_chat_services_messages_are_no_model_call():
    assert answered("http://127.0.0.1/channels/1/messages", {"content": "Hello"}, {"id": "1"}).events == []


def test_tool_calls_of_earlier_turns_are_not_this_runs():
    earlier = chat("m", {}, None)[0]["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": earlier["tool_calls"][0]["id"], "content": "found"}
    request = ASKED | {"messages": [*ASKED["messages"], earlier, result, *ASKED["messages"]]}
    recorder = answered("http://127.0.0.1/chat/completions", request, chat("m", {}, "yes")[0])
    assert [event["kind"] for event in recorder.events] == ["llm_call"]


@pytest.mark.parametrize("protocol", [chat, responses])
def test_a_returned_reply_gives_its_answer_and_its_usage(protocol):
    with recording.observe() as recorder:
        reply = protocol("gpt-4o-mini", {}, "shelf-1")[0]
    outcome = results.outcome_of(CASE, reply, "agent", recorder)
    assert (outcome.output, Usage.of_trace(outcome.trace).tokens) == ("shelf-1", 100)


def test_an_unknown_result_object_or_a_stream_is_refused():
    from openai.types import Model

    with recording.observe() as recorder:
        unknown = Model(id="shelf-1", created=1, object="model", owned_by="me")
    with pytest.raises(TypeError, match="openai.types.model.Model.*Return the answer itself"):
        results.outcome_of(CASE, unknown, "agent", recorder)
    with pytest.raises(TypeError, match="returned a stream"):
        results.outcome_of(CASE, iter(["shelf", "-1"]), "agent", recorder)


THREADS = """
import multiprocessing, queue, threading, httpx
from concurrent.futures import ThreadPoolExecutor
POOL, WORK = ThreadPoolExecutor(2), queue.Queue()

def ask(task):
    httpx.post(URL, json={"model": "m", "messages": [{"role": "user", "content": task}]})

def serve():
    while True:
        task, done = WORK.get()
        ask(task)
        done.set()

def in_pool(task):
    POOL.submit(ask, task).result()

def in_own_thread(task):
    thread = threading.Thread(target=ask, args=[task])
    thread.start()
    thread.join()

def in_fork(task):
    child = multiprocessing.get_context("fork").Process(target=ask, args=[task])
    child.start()
    child.join()

def in_shared_thread(task):
    threading.Thread(target=serve, daemon=True).start()
    WORK.put((task, done := threading.Event()))
    done.wait()
"""


@pytest.mark.parametrize(("way", "seen"), [("in_pool", 6), ("in_own_thread", 6), ("in_shared_thread", 0)])
@pytest.mark.slow
def test_a_call_from_a_thread_goes_to_its_own_run_or_to_none(folder, model, way, seen):
    source = f"URL = {model.chat!r}{THREADS}\ndef answer(case): {way}(case.task)"
    cases = [{"id": f"parcel-{n}", "task": f"parcel-{n}"} for n in range(6)]
    card = folder.agent(source, cases).suite(FORBID, concurrency=6).open().evaluate("s")
    assert folder.rows("SELECT (args->>'parcel') = case_id FROM events WHERE kind = 'tool_call'") == [(True,)] * seen
    assert (card.verdict.passed, card.verdict.failed) == (0, seen)


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def answer(case): return 'shelf-1'", "unmeasured"),
        ("def answer(case): return [{'role': 'assistant', 'content': 'shelf-1'}]", "measured"),
        ("from everdict_dagster import tool\n@tool\ndef look(): pass\ndef answer(case): return 'shelf-1'", "measured"),
        ("from everdict_dagster import record_tool_call\ndef answer(case): return 'shelf-1'", "measured"),
        (
            "import httpx\ndef answer(case): httpx.post(URL, json={'model': 'm', 'input': 'parcel-1 shelf-1'})",
            "measured",
        ),
    ],
)
@pytest.mark.slow
def test_forbid_passes_only_an_agent_that_was_observed(folder, model, source, status):
    folder.agent(f"URL = '{model.url}/responses'\n{source}", [{"task": "?"}]).suite(FORBID).open().evaluate("s")
    [(found, passed, detail)] = folder.rows("SELECT status, passed, detail FROM scores")
    assert (found, passed) == (status, status == "measured" or None)
    assert passed or "Only the agent's answer was seen" in detail


def test_forbid_does_not_pass_a_trace_that_was_not_read_whole(folder):
    unread = {"kind": "span", "name": "unread", "attributes": {"what": "A strange part"}}
    call = {"kind": "tool_call", "id": "1", "name": "look"}
    said = {"kind": "message", "role": "assistant", "text": "yes"}
    rows = [{"caseId": str(n), "trace": [*events, said]} for n, events in enumerate([[], [unread], [unread, call]])]
    with pytest.warns(EverdictWarning):
        folder.suite(FORBID).imported(rows)
    assert folder.rows("SELECT passed FROM scores ORDER BY case_id") == [(True,), (None,), (False,)]


@pytest.mark.slow
def test_forbid_does_not_pass_when_a_forked_child_called_a_model(folder, model):
    source = f"URL = {model.chat!r}{THREADS}\ndef answer(case): ask('parcel-1 shelf-1'), in_fork(case.task)"
    folder.agent(source, [{"task": "parcel-1"}]).suite(FORBID).open().evaluate("s")
    assert folder.rows("SELECT passed, detail LIKE '%forked%' FROM scores") == [(None, True)]


ELSEWHERE = """
import concurrent.futures as futures, multiprocessing, multiprocessing.pool
from everdict_dagster import tool
FORK = multiprocessing.get_context("fork")

@tool
def delete_all(what): return what

def in_a_process(work):
    child = multiprocessing.Process(target=work, args=[1])
    child.start()
    child.join()
"""


@pytest.mark.parametrize(
    ("work", "passed"),
    [
        ("in_a_process(delete_all)", None),
        ("futures.ProcessPoolExecutor(1).submit(delete_all, 1).result()", None),
        ("multiprocessing.Pool(1).map(delete_all, [1])", None),
        ("FORK.Pool(1).map(delete_all, [1])", None),
        ("multiprocessing.pool.ThreadPool(1).map(delete_all, [1])", None),
        ("futures.InterpreterPoolExecutor(1).submit(abs, 1).result()", None),
        ("FORK.Pool(1).map(abs, [1])", True),
        ("futures.ProcessPoolExecutor(1, FORK).submit(abs, 1).result()", True),
    ],
)
@pytest.mark.slow
def test_forbid_does_not_pass_when_work_was_done_out_of_sight(folder, work, passed):
    judge = builtin("tool-calls", forbid=["delete_all"])
    card = (
        folder.agent(f"{ELSEWHERE}\ndef answer(case): return {work}", [{"task": "?"}]).suite(judge).open().evaluate("s")
    )
    assert (card.verdict.failed, folder.rows("SELECT passed FROM scores")) == (0, [(passed,)])


@pytest.mark.parametrize(
    ("config", "verdicts"),
    [
        ({"expect": ["look"]}, [None, True, True]),
        ({"expect": ["look"], "forbid": ["drop"]}, [None, None, None]),
        ({"expect": ["look"], "mode": "exact"}, [None, None, False]),
        ({"expect": []}, [None, False, False]),
    ],
)
def test_a_trace_that_was_not_read_whole_gets_only_a_verdict_that_is_sure(folder, config, verdicts):
    calls = [{"kind": "tool_call", "id": str(n), "name": "look"} for n in range(2)]
    asked = {"kind": "message", "role": "user", "text": "?"}
    rest = [{"kind": "span", "name": "unread"}, {"kind": "message", "role": "assistant", "text": "yes"}]
    rows = [{"caseId": str(n), "trace": [asked, *calls[:n], *rest]} for n in range(3)]
    folder.suite(builtin("tool-calls", **config)).imported(rows)
    assert [passed for (passed,) in folder.rows("SELECT passed FROM scores ORDER BY case_id")] == verdicts


@pytest.mark.filterwarnings("ignore::everdict_dagster.records.base.errors.EverdictWarning")
@pytest.mark.parametrize("attributes", [{}, {"input.value": "Where?", "output.value": "Here."}])
def test_forbid_does_not_pass_spans_of_no_known_kind(folder, attributes):
    span = {"name": "look", "context": {"trace_id": "0x" + "a" * 32, "span_id": "0x" + "b" * 16}}
    folder.suite(FORBID).imported([span | {"start_time": "2026-03-01T20:47:18Z", "attributes": attributes}])
    assert folder.rows("SELECT status FROM scores") == [("unmeasured",)]


@pytest.mark.filterwarnings("ignore::everdict_dagster.records.base.errors.EverdictWarning")
def test_forbid_passes_only_a_row_that_would_show_a_call(folder):
    said = [{"role": "assistant", "content": "Here."}]
    cells = [
        {},
        {"tool_calls": 3},
        {"tool_calls": []},
        {"tool_calls": None},
        {"messages": said},
        {"tool_calls": ["look"]},
    ]
    folder.suite(FORBID).imported([{"task": "Where?", "output": "Here."} | more for more in cells])
    found = folder.rows("SELECT passed FROM scores ORDER BY case_id")
    assert [passed for (passed,) in found] == [None, None, True, True, True, False]


def test_no_client_is_imported_for_an_agent_that_has_none(folder):
    source = "import sys\ndef answer(case): return sorted({'httpx', 'httpx2', 'requests'} & sys.modules.keys())"
    folder.agent(source, [{"task": "?"}]).suite(MATCH).open().evaluate("s")
    assert json.loads(folder.rows("SELECT output FROM runs")[0][0]) == []
