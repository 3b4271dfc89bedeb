import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.public_data import TAU
from tests.support.samples import MATCH, answers
from tests.support.serving import fits_both_widths, signed_in


@pytest.fixture
def server(folder, page):
    folder.configure(runtime="local").suite(MATCH).imported(answers(range(0, 40, 4)))
    with signed_in(folder, page) as started:
        yield started


def press(page, keys):
    page.keyboard.type(keys)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def said(server):
    return server.folder.rows("SELECT case_id, verdict, reason, class FROM judgments ORDER BY created_at")


def test_a_sample_by_keyboard_reaches_sql_and_a_skipped_run_is_called_back(server, page):
    page.goto(f"{server.url}/ui/suites/s/evaluations/latest")
    page.get_by_role("link", name="Review").click()
    page.get_by_label("Size").fill("12")
    with page.expect_navigation():
        page.get_by_role("button", name="Draw the sample").click()
    expect(page.locator("#progress")).to_contain_text("0 of 12")
    assert not re.search("judge:|passed|failed", page.content())
    skipped = page.locator("#task").inner_text()
    for key in "snyyyyyyyyn":
        press(page, key)
    expect(page.locator("#last")).to_contain_text("The judges:")
    expect(page.locator("#skipped")).to_contain_text("10 later answers cannot count yet")
    assert "was skipped" in server.folder.cli("scorecard", "s", "e").out
    fits_both_widths(page, "review")
    with page.expect_navigation():
        page.get_by_role("link", name="Go back to it").click()
    assert page.locator("#task").inner_text() == skipped
    press(page, "y")
    assert server.folder.json("scorecard", "s", "e")["corrected"]["judged"] == 11
    assert server.folder.json("calibrate", "s")["n"] == 11


def test_stray_typing_undo_a_class_and_a_stale_tab_lose_nothing(server, page):
    server.folder.open().judgments.create_class("expert", 2)
    page.goto(f"{server.url}/ui/review/s/e/runs")
    press(page, "y")
    page.keyboard.type("not sure, you say\nunsure\n")
    expect(page.get_by_label("Reason")).to_have_value("not sure, you say unsure")
    assert said(server) == [("c0", "yes", None, None)]
    page.get_by_label("Class").focus()
    page.get_by_label("Class").select_option(label="expert")
    press(page, "n")
    answered = [("c0", "yes", None, None), ("c1", "no", "not sure, you say unsure", "expert")]
    assert said(server) == answered
    press(page, "u")
    assert said(server) == answered[:1]
    press(page, "n")
    assert said(server) == answered

    server.folder.open().judgments.record(suite="s", evaluation="e", case_id="c2", verdict="yes")  # in another tab
    press(page, "n")
    expect(page.get_by_role("alert")).to_contain_text("You have answered yes to this since")
    assert said(server)[-1][:2] == ("c2", "yes")
    page.get_by_role("link", name="My answers").click()
    fits_both_widths(page, "answers")
    with page.expect_navigation():
        page.get_by_role("link", name="Amend").last.click()
    press(page, "n")
    assert said(server)[-1][:2] == ("c0", "no")


def test_a_dispute_shows_both_opinions_and_is_settled(server, page):
    judgments = server.folder.open().judgments
    for name, verdict in (("ann", "yes"), ("bo", "no"), ("cy", "no")):
        judgments.record(
            suite="s", evaluation="e", case_id="c1", verdict=verdict, reason=f"{name} thinks so", participant_id=name
        )
    page.goto(f"{server.url}/ui/review/s/e/disagreements")
    expect(page.locator("#opinions li")).to_contain_text(["cy thinks so", "bo thinks so", "ann thinks so"])
    fits_both_widths(page, "dispute")
    press(page, "y")
    expect(page.locator("#progress")).to_contain_text("1 of 1")
    assert judgments.queue("s", "e", "disagreements") == []
    assert server.folder.rows("SELECT yes, no, settled FROM judged_items") == [(2, 2, "yes")]
    assert server.folder.json("calibrate", "s")["confusion"]["bothPass"] == 1
    sets = server.folder.open().judged_sets
    [label] = sets.cases(str(sets.build("gold", suite="s")))[0].judged.outputs[0].items
    assert label.yes_weight == label.total_weight


def test_items_are_judged_within_their_list(server, page):
    lists = {"long": list(range(101)), "short": [{"id": " a "}, {"id": " "}, {"id": "a"}]}
    server.folder.imported([{"id": name, "task": "t", "output": {"hits": hits}} for name, hits in lists.items()], "l")
    page.goto(f"{server.url}/ui/review/s/l/runs")
    page.get_by_role("link", name="Items of lists").click()
    expect(page.get_by_text("has 101 elements")).to_be_visible()
    page.wait_for_load_state()
    press(page, "s")
    fits_both_widths(page, "items")
    page.keyboard.type("y")
    page.get_by_label("Item 3").click()
    page.keyboard.press("Escape")
    page.get_by_label("Item 3").focus()
    press(page, "yny wrong topic\n")
    assert server.folder.rows("SELECT item, verdict FROM judgments ORDER BY item_rank") == [
        ("a", "yes"),
        ("/hits/1", "no"),
        ("/hits#a", "yes"),
    ]


def test_the_buttons_and_the_whole_policy_are_at_hand_in_a_long_conversation(server, page, data):
    server.folder.open().import_runs(
        "s", data / "tau-bench/gpt-4o-airline.json", name="tau", mapping=TAU, where={"trial": "0"}
    )
    page.goto(f"{server.url}/ui/review/s/tau/runs")
    expect(page.locator(".policy")).to_contain_text("Checked bag allowance")
    expect(page.locator(".policy")).to_be_in_viewport()
    for width in (1440, 375):
        page.set_viewport_size({"width": width, "height": 740})
        expect(page.get_by_role("button", name="Yes")).to_be_in_viewport()


def test_a_viewer_is_invited_by_a_link_and_offered_no_button(server, page):
    page.goto(f"{server.url}/ui/review/s/e/runs")
    page.get_by_role("link", name="Invite someone").click()
    page.get_by_label("Name").fill("vic")
    page.get_by_label("Role").select_option("viewer")
    page.get_by_role("button", name="Make an invitation link").click()
    link = page.locator("#link").inner_text()
    fits_both_widths(page, "people")
    page.get_by_role("button", name="Sign out").click()
    page.goto(link)
    assert page.url == f"{server.url}/ui/review/s/e/runs"
    for path in ("review/s/e/runs", "review/s/e/sample", "judges/match/1.0.0", "suites/s/evaluations/e/run?case=c1"):
        page.goto(f"{server.url}/ui/{path}")
        assert page.locator("main button").count() == 0, path

    page.get_by_role("button", name="Sign out").click()
    page.goto(wanted := f"{server.url}/ui/suites/s/evaluations/e/run?case=c2")
    page.get_by_label("Token").fill(token := server.token())
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(wanted)
    elsewhere = {"token": token, "next": "//127.0.0.1:9/"}
    proxied = httpx2.get(f"{server.url}/ui/sign-in", params=elsewhere, headers={"forwarded": "for=x;proto=https"})
    assert ("Secure" in proxied.headers["set-cookie"], proxied.headers["location"]) == (True, "/")


def test_a_page_on_another_origin_cannot_record(server, page, tmp_path):
    """Another port of the same host, to which the browser does send the cookie."""
    [(run_id,)] = server.folder.rows("SELECT min(run_id) FROM runs")
    fields = "".join(
        f'<input name="{name}" value="{value}">'
        for name, value in {"run_id": run_id, "item": "answer", "verdict": "yes"}.items()
    )
    server.folder.write(
        "other/index.html",
        f'<form method=post action="{server.url}/ui/review/s/e/runs">{fields}<button>Go</button></form>',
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


def test_a_code_judge_is_checked_registered_given_a_new_version_and_scores_stored_runs(server, page, image):
    def refused(button, told):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#result")).to_contain_text(told)

    page.get_by_role("link", name="Judges").click()
    page.get_by_role("link", name="New code judge").click()
    page.get_by_label("Id", exact=True).fill("no apology")
    refused("Validate", "'no apology' is not allowed")
    page.get_by_label("Id", exact=True).fill("no-apology")
    page.get_by_label("Image").fill("everdict-absent")
    refused("Register", "There is no image everdict-absent")
    page.get_by_label("Image").fill(image)
    page.get_by_label("Language").select_option("node")
    refused("Validate", "does not parse as JavaScript")
    page.get_by_label("Language").select_option("python")
    code = page.locator("textarea").input_value()
    for text, told in (("", "The code is empty"), ("1 / 0", "ZeroDivisionError")):
        page.locator("textarea").fill(text)
        refused("Register", told)
    page.locator("textarea").fill(code)
    for button, shown in (("Validate", "ok"), ("Preview", '"task": "0"'), ("Try", "judge:no-apology")):
        refused(button, shown)
    fits_both_widths(page, "form")
    page.get_by_role("button", name="Register").click()
    expect(page.get_by_role("heading", name="no-apology 1.0.0")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="New code judge")).to_be_visible()
    page.go_forward()
    refused("Score stored runs", "40 scores missing")
    refused("Score them", "Filled in 40 scores")
    fits_both_widths(page, "judge")
    page.get_by_role("link", name="New version").click()
    page.get_by_role("button", name="Register").click()
    expect(page.get_by_role("heading", name="no-apology 2.0.0")).to_be_visible()
    assert server.folder.json("judge", "show", "no-apology")["dockerOnly"]


def test_a_scale_is_asked_by_digit_with_its_failure_modes(folder, page):
    labels = {"scale": [1, 5], "passThreshold": 3.5, "modes": ["rude", "wrong"]}
    folder.configure(runtime="local").suite(MATCH, labels=labels).imported(answers(range(0, 40, 4)))
    with signed_in(folder, page) as server:
        page.goto(f"{server.url}/ui/review/s/e/teach")
        fits_both_widths(page, "review-scale")
        page.get_by_label("wrong").check()
        press(page, "2")
        expect(page.locator("#last")).to_contain_text("You said 2")
        page.locator("#last").get_by_role("link").last.click()
        expect(page.get_by_label("wrong")).to_be_checked()
        page.get_by_role("button", name="4", exact=True).click()
        expect(page.locator(".opinions")).to_contain_text("changed since")
    found = folder.rows("SELECT value, verdict, modes, teaches FROM judgment_history ORDER BY created_at")
    assert found == [(2, "no", ["wrong"], True), (4, "yes", ["wrong"], False)]
