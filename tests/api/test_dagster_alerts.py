import json
import logging
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import dagster._daemon  # the scheduler can only be imported after it
import pytest
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import PythonFileTarget
from dagster._daemon.sensor import execute_sensor_iteration
from dagster._scheduler.scheduler import launch_scheduled_runs

from everdict_dagster import EverdictError, build_definitions, webhook_alert
from everdict_dagster.records.results.scorecards import Scorecard
from tests.support.dagster_runs import materialize, tick
from tests.support.samples import BREAKS_TEN, ECHO, MATCH, numbered_cases

SENSOR = "s_regression_sensor"


@pytest.mark.slow
def test_each_alert_is_sent_once_though_the_hook_raises_and_dagster_forgets(folder, instance):
    sent, refused = [], {"second"}

    def hook(context, card):
        if card.evaluation in refused:
            raise OSError("down")
        sent.append(card.evaluation)

    project = folder.agent(ECHO, numbered_cases(40)).suite(MATCH, trials=1, gate={}).open()
    definitions = build_definitions(project, on_regression=hook)
    tick(definitions, instance, SENSOR)
    project.evaluate("s", name="good")
    folder.write("agent.py", BREAKS_TEN)
    for name in ("first", "second", "third"):
        folder.open().evaluate("s", name=name)
    for _ in range(2):
        with pytest.raises(OSError, match="down"):
            tick(definitions, instance, SENSOR)
    assert sent == ["first", "third"]
    refused.clear()
    for _ in range(2):
        tick(build_definitions(folder.open(), on_regression=hook), instance, SENSOR)
    assert sent == ["first", "third", "second"]


@pytest.mark.slow
def test_a_scheduled_run_that_fails_alerts_once_and_one_by_hand_does_not(folder, instance):
    cards = []
    folder.agent("import absent_module\n" + ECHO, numbered_cases(1)).suite(MATCH, schedule={"cron": "0 3 * * *"})
    definitions = build_definitions(folder.open(), on_regression=lambda context, card: cards.append(card))
    night = {"dagster/schedule_name": "s_schedule"}
    for key, tags in (("agent@1.0.0@night", night), ("agent@1.0.0@night", night), ("agent@1.0.0", {})):
        assert not materialize(definitions, instance, key, tags=tags, raise_on_error=False).success
    for _ in range(2):
        tick(definitions, instance, SENSOR)
    [card] = cards
    assert (card.evaluation, card.gate.decision, card.runs) == ("agent@1.0.0@night", "blocked_missing", 0)
    assert "absent_module" in card.gate.reasons[0]


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/services/s3cret")
        yield server
        server.shutdown()


def test_the_webhook_gets_text_that_stays_text_and_its_url_stays_secret(webhook, monkeypatch):
    reason = "<!channel> @here <https://example.com|a> & b"
    card, context = Scorecard.without_result("s", "night", reason), dg.build_sensor_context()
    webhook_alert("HOOK")(context, card)
    [(path, message)] = webhook.posts
    assert (path, message["reasons"], message["mrkdwn"]) == ("/services/s3cret", [reason], False)
    assert message["text"].startswith("s / night: no result\n&lt;!channel&gt;")
    assert not any(markup in message["text"] for markup in ("<", "@here", "://"))

    webhook.status = 404
    with pytest.raises(EverdictError, match=r"^The webhook in HOOK answered with status 404\.$"):
        webhook_alert("HOOK")(context, card)
    with pytest.raises(EverdictError, match="name of the environment variable") as refusal:
        webhook_alert("http://127.0.0.1/s3cret")
    assert "s3cret" not in str(refusal.value)
    monkeypatch.delenv("HOOK")
    with pytest.raises(EverdictError, match="HOOK must hold"):
        webhook_alert("HOOK")(context, card)


@pytest.mark.slow
def test_a_tick_that_fails_alerts(folder, instance):
    """Through Dagster's own scheduler, which is what records a failed tick."""
    folder.agent(ECHO, numbered_cases(1), files=["prompt.txt"]).suite(MATCH, schedule={"cron": "0 3 * * *"})
    source = f"from everdict_dagster import *\ndefs = build_definitions(load_project({str(folder.path)!r}))"
    target = PythonFileTarget(str(folder.write("defs.py", source)), None, str(folder.path), "here")
    log = logging.getLogger(__name__)
    with WorkspaceProcessContext(instance, target) as workspace:
        for days in (0, 1):
            now = datetime.now(UTC) + timedelta(days=days)
            list(launch_scheduled_runs(workspace, log, now, {}))
    cards = []
    definitions = build_definitions(folder.open(), on_regression=lambda context, card: cards.append(card))
    for _ in range(2):
        tick(definitions, instance, SENSOR)
    [card] = cards
    assert "could not start. No file matches 'prompt.txt'" in card.gate.reasons[0]


@pytest.mark.slow
def test_an_import_sensor_that_cannot_look_alerts_once(folder, instance):
    folder.suite(MATCH, watch={"path": "nosuch://inbox"})
    source = f"from everdict_dagster import *\ndefs = build_definitions(load_project({str(folder.path)!r}))"
    target = PythonFileTarget(str(folder.write("defs.py", source)), None, str(folder.path), "here")
    with WorkspaceProcessContext(instance, target) as workspace:
        list(execute_sensor_iteration(workspace, logging.getLogger(__name__), None, None))
    cards = []
    definitions = build_definitions(folder.open(), on_regression=lambda context, card: cards.append(card))
    for _ in range(2):
        tick(definitions, instance, SENSOR)
    [card] = cards
    assert card.gate.reasons[0].startswith("The watched files could not be looked at.")
    assert "nosuch" in card.gate.reasons[0]


@pytest.mark.slow
def test_the_webhook_says_what_changed_and_links_to_a_case_that_broke(folder, instance, webhook):
    project = folder.agent(ECHO, numbered_cases(40)).suite(MATCH, trials=1, gate={}).open()
    project.evaluate("s", name="good")
    folder.write("agent.py", BREAKS_TEN)
    card = folder.open().evaluate("s", name="bad")
    tick(build_definitions(folder.open(), on_regression=webhook_alert("HOOK")), instance, SENSOR)
    [(_, message)] = webhook.posts
    page, _, case = message["url"].partition("?case=")
    assert (page, case in card.gate.broke) == ("http://127.0.0.1:8750/ui/suites/s/evaluations/bad/run", True)
    assert message["text"].endswith(f"Changed: {'; '.join(message['changes'])}\nSee why: {message['url']}")
    assert "the file agent.py" in message["changes"]
