import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.folder import copy_example
from tests.support.services import screenshot
from tests.support.serving import serving


@pytest.fixture
def server(tmp_path, page):
    folder = copy_example(tmp_path)
    folder.open(runtime="local").evaluate("support", name="v2")
    with serving(folder) as started:
        page.goto(re.search(r"http://\S+", started.second_line)[0])
        yield started


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_ten_items_by_keyboard_reach_sql_and_calibration(server, page):
    screenshot(page, "home")
    page.get_by_role("link", name="Random sample").click()
    page.get_by_label("Size").fill("12")
    page.get_by_role("button", name="Draw the sample").click()
    expect(page.locator("#progress")).to_contain_text("0 of 12")
    page.wait_for_load_state()
    assert not re.search("judge:|passed|failed", page.content())

    first = page.locator("#task").inner_text()
    press(page, "n")
    expect(page.locator("#last")).to_contain_text("The judges:")
    press(page, "u")
    expect(page.locator("#task")).to_have_text(first)
    page.keyboard.press("r")
    page.keyboard.type("unsure, yes and no\n")
    for key in "nyyyyyyyyn":
        press(page, key)
    expect(page.locator("#progress")).to_contain_text("10 of 12")
    screenshot(page, "review")
    page.set_viewport_size({"width": 375, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    screenshot(page, "phone")

    counts = "SELECT count(*) AS n, count(*) FILTER (verdict = 'yes') AS yes, max(reason) AS reason FROM judgments"
    assert server.folder.json("sql", counts) == [{"n": 10, "yes": 8, "reason": "unsure, yes and no"}]
    assert server.folder.json("calibrate", "support", "--judge", "answer")["n"] == 10
    assert server.folder.json("scorecard", "support", "v2")["corrected"]["judged"] == 10


def test_trace_text_is_never_html(server, page):
    hostile = "</pre></textarea><img src=x onerror=alert(1)><b id=bold>"
    server.folder.open(runtime="local").import_runs(
        "support", server.folder.write("x.jsonl", [{"id": hostile, "task": hostile, "output": hostile}]), name="x"
    )
    page.goto(f"{server.url}/ui/review/support/x/runs")
    expect(page.locator("#item")).to_have_text(hostile)
    assert page.locator("img, #bold").count() == 0


def test_a_page_on_another_origin_cannot_record(server, page, tmp_path):
    """Another port of the same host, to which the browser does send the cookie."""
    [(run_id,)] = server.folder.rows("SELECT min(run_id) FROM runs")
    fields = "".join(
        f'<input name="{name}" value="{value}">'
        for name, value in {"run_id": run_id, "item": "answer", "verdict": "yes"}.items()
    )
    server.folder.write(
        "other/index.html",
        f'<form method=post action="{server.url}/ui/review/support/v2/runs">{fields}<button>Go</button></form>',
    )
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "other")
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        page.get_by_role("button").click()
        expect(page.get_by_text("another origin")).to_be_visible()
        other.shutdown()
    assert server.folder.rows("FROM judgment_history") == []


def test_a_code_judge_is_validated_previewed_tried_and_registered_in_the_form(server, page, image):
    page.get_by_role("link", name="Judges").click()
    page.get_by_role("link", name="New code judge").click()
    page.get_by_label("Id", exact=True).fill("no apology")
    page.get_by_label("Image").fill(image)
    page.get_by_role("button", name="Validate").click()
    expect(page.get_by_role("alert")).to_contain_text("'no apology' is not allowed")
    page.get_by_label("Id", exact=True).fill("no-apology")
    for button, shown in (
        ("Validate", "ok"),
        ("Preview", '"task": "Where is my order A1002?"'),
        ("Try", "judge:no-apology"),
    ):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#result")).to_contain_text(shown)
    screenshot(page, "form")
    page.get_by_role("button", name="Register").click()
    expect(page.get_by_role("heading", name="no-apology 1.0.0")).to_be_visible()
    assert server.folder.json("judge", "show", "no-apology")["dockerOnly"]
