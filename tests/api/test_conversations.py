import json

import pytest

from everdict_dagster import EverdictError, build_definitions
from everdict_dagster.providers import failures
from tests.support.agent_service import serving_agent
from tests.support.dagster_runs import materialize
from tests.support.provider import Ended, Status
from tests.support.traces import CHAT, otlp, span

MATCH = {"id": "match", "kind": "builtin", "grader": "answer-match"}
USER = {"model": {"ref": "m"}, "instructions": "You are {persona}.", "maxTurns": 4}
CASE = {"id": "a", "task": "Hello", "persona": "Ann {task}", "expected": "Ann"}
ECHO = """
from everdict_dagster import record_tool_call, record_usage

def answer(case):
    record_tool_call("look", {}, "seen")
    record_usage("own", 7, 3, usd=0.25)
    return " | ".join(message["content"] for message in case.conversation if message["role"] == "user")
"""


def two_turns(call):
    return "I am Ann" if len(call.body["messages"]) < 5 else "[END]"


def project(folder, provider, cases=(CASE,), user=USER, source=ECHO, **settings):
    provider.reply = two_turns
    return folder.agent(source, list(cases)).configure(models=[provider.binding()]).suite(MATCH, user=user, **settings)


def trace_of(folder):
    [(trace,)] = folder.rows("SELECT trace FROM runs")
    return json.loads(trace)


def said(folder):
    return [event["text"] for event in trace_of(folder) if event["kind"] == "message"]


@pytest.mark.slow
def test_the_user_talks_until_it_is_done_and_pays_for_itself(folder, provider):
    card = project(folder, provider).open().evaluate("s")
    assert said(folder) == ["Hello", "Hello", "I am Ann", "Hello | I am Ann"]
    assert card.verdict.passed == 1
    agent, user = card.usage.harness, card.usage.user
    assert (agent.calls, agent.input_tokens, agent.usd) == (2, 14, 0.5)
    assert (user.calls, user.input_tokens, user.usd) == (2, 2000, 0.004)
    assert len({event["id"] for event in trace_of(folder) if event["kind"] == "tool_call"}) == 2
    assert "You are Ann {task}." in provider.calls[0].text
    assert "seen" not in provider.calls[-1].text


def test_a_conversation_ends_at_the_agents_last_turn(folder, provider):
    project(folder, provider, user=USER | {"maxTurns": 3})
    provider.reply = "More"
    folder.open().evaluate("s")
    assert (said(folder)[-1], len(provider.calls)) == ("Hello | More | More", 2)


@pytest.mark.parametrize("reply", [Status(503), "", Ended("I am", "length"), Ended("No", "refusal")])
@pytest.mark.slow
def test_the_users_failure_is_not_the_agents(folder, provider, monkeypatch, reply):
    monkeypatch.setattr(failures, "FIRST_WAIT_SECONDS", 0.001)
    project(folder, provider)
    provider.reply = reply
    card = folder.open().evaluate("s", name="e")
    assert (card.verdict.passed, card.verdict.failed) == (0, 0)
    assert "The simulated user failed" in card.problems[0].detail
    provider.reply = two_turns
    assert folder.open().evaluate("s", name="e").verdict.passed == 1


@pytest.mark.slow
def test_the_users_tokens_use_up_the_budget_also_after_resuming(folder, provider):
    project(folder, provider, [CASE | {"id": str(n)} for n in range(5)], budget={"tokens": 3000}, concurrency=1)
    for _ in range(2):
        with pytest.raises(EverdictError, match="4,440 spent"):
            folder.open().evaluate("s", name="e")
    assert len(provider.calls) == 4


@pytest.mark.slow
def test_another_user_makes_another_evaluation(folder, provider):
    project(folder, provider).open().evaluate("s", name="e")
    assert folder.open().evaluate("s", name="same", baseline="e").gate.verdict.pairs == 1
    project(folder, provider, user=USER | {"maxTurns": 5})
    with pytest.raises(EverdictError, match="the simulated user"):
        folder.open().evaluate("s", name="e")
    assert folder.open().evaluate("s", name="longer", baseline="e").gate.verdict.pairs == 0
    project(folder, provider, [CASE | {"persona": "Bob"}])
    assert folder.open().evaluate("s", name="bob", baseline="e").gate.verdict.pairs == 0


def test_a_case_without_a_persona_is_refused(folder, provider):
    with pytest.raises(EverdictError, match=r"nothing fills \{persona\}"):
        project(folder, provider, [{"task": "Hello"}]).open().evaluate("s")


def test_a_service_gets_each_turn_once_under_one_id(folder, provider):
    with serving_agent() as agent:
        harness = {"id": "agent", "kind": "http", "url": agent.url, "answer": "/reply"}
        project(folder, provider).configure(harnesses=[harness | {"body": {"q": "{task}", "c": "{conversation_id}"}}])
        folder.open().evaluate("s")
    assert [call.body["q"] for call in agent.calls] == ["Hello", "I am Ann"]
    assert agent.calls[0].body["c"] == agent.calls[1].body["c"]
    assert said(folder) == ["Hello", "4", "I am Ann", "4"]


@pytest.mark.slow
def test_dagster_holds_the_same_conversation(folder, provider, instance):
    materialize(build_definitions(project(folder, provider).open()), instance, "agent@1.0.0")
    assert said(folder) == ["Hello", "Hello", "I am Ann", "Hello | I am Ann"]


def test_a_model_can_be_the_agent(folder, provider):
    harness = {"id": "agent", "kind": "model", "model": {"ref": "m"}, "system": "Serve."}
    project(folder, provider).configure(harnesses=[harness])
    provider.reply = lambda call: "Hi Ann" if "Serve." in call.text else two_turns(call)
    card = folder.open().evaluate("s")
    assert said(folder) == ["Serve.", "Hello", "Hi Ann", "I am Ann", "Hi Ann"]
    assert (card.usage.harness.calls, card.usage.user.calls) == (2, 2)


def replayed(folder, evaluation):
    folder.write("labels.csv", f"evaluation,case_id,verdict\n{evaluation},a,yes\n")
    folder.cli("judgments", "import", "s", "labels.csv")
    folder.agent("import json\ndef answer(case): return json.dumps(case.conversation)", [CASE], version="2.0.0")
    folder.configure(judgedSets=[{"id": "set", "suite": "s"}]).suite(MATCH).cli("judged-set", "build", "set")
    folder.open().evaluate("set", name="again")
    [(answer,)] = folder.rows("SELECT answer FROM runs WHERE evaluation = 'again'")
    return [(message["role"], message["content"]) for message in json.loads(answer)]


@pytest.mark.slow
def test_an_imported_conversation_is_replayed_with_its_whole_history(folder):
    turns = [("user", "Hello"), ("assistant", "Who?"), ("user", "Ann"), ("assistant", "Hi Ann"), ("user", "Bye")]
    messages = [{"role": role, "content": text} for role, text in [("system", "Old prompt"), *turns]]
    folder.suite(MATCH).imported([{"id": "a", "messages": messages}])
    assert replayed(folder, "e") == turns[:3]


@pytest.mark.slow
def test_a_simulated_conversation_is_replayed_with_its_whole_history(folder, provider):
    project(folder, provider).open().evaluate("s", name="e")
    assert replayed(folder, "e") == [("user", "Hello"), ("assistant", "Hello"), ("user", "I am Ann")]


@pytest.mark.parametrize("history", [[], [("user", "Hello"), ("assistant", "Who?")]])
@pytest.mark.slow
def test_an_agents_own_prompt_is_no_turn_of_an_imported_trace(folder, history):
    def exchange(*turns):
        given = [{"role": role, "content": text} for role, text in turns]
        return {"gen_ai.input.messages": given, "gen_ai.output.messages": [{"role": "assistant", "content": "Hi"}]}

    root = {"gen_ai.operation.name": "invoke_agent", "everdict.case_id": "a"} | exchange(*history, ("user", "Ann"))
    spans = span(1, root, end=9), span(2, CHAT | exchange(("user", "Greet this person: Ann")), parent=1)
    folder.suite(MATCH).imported([otlp(*spans)])
    assert replayed(folder, "e") == [*history, ("user", "Ann")]


@pytest.mark.slow
def test_a_command_can_be_the_agent(folder, provider):
    harness = {"id": "agent", "kind": "command", "command": 'grep -o role "$EVERDICT_CASE_FILE" | wc -l'}
    project(folder, provider).configure(harnesses=[harness], runtime="local")
    assert "User: 2 " in folder.cli("eval", "s").out
    assert said(folder) == ["Hello", "0", "I am Ann", "2"]
