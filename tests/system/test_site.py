"""The site, in a browser."""

import os
import subprocess

import httpx2
from playwright.sync_api import expect

from tests.support.folder import copy_example
from tests.support.processes import wait_until
from tests.support.public_data import TAU
from tests.support.samples import MATCH, answers, model_judge, numbered_cases
from tests.support.serving import fits_both_widths, serving, signed_in

PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
WAITS = """
    import os, time
    def answer(case):
        while int(case.task) >= 3 and os.path.exists("hold"):
            time.sleep(0.05)
        return case.task
"""


def test_from_a_red_gate_to_its_cause_in_two_clicks(tmp_path, page):
    folder = copy_example(tmp_path)
    project = folder.open(runtime="local")
    for name, version in (("before", "1.0.0"), ("after", "2.0.0")):
        project.evaluate("support", harness=f"support-agent@{version}", name=name)
    with signed_in(folder, page):
        expect(page.locator(".suite")).to_contain_text("Critical cases broke")
        expect(page.get_by_role("img", name="Pass rate over time")).to_be_visible()
        fits_both_widths(page, "home")
        page.get_by_role("link", name="7 broke").click()
        expect(page.locator("#runs tbody tr")).to_have_count(7)
        fits_both_widths(page, "runs")
        page.locator("#runs").get_by_role("link", name="refund-15").click()
        expect(page.locator(".parting header b")).to_have_text(["issue_refund", "check_return_policy"])
        expect(page.locator("#theirs h2")).to_have_text("before (baseline) passed")
        expect(page.get_by_text("example_agent.agent:version_2")).to_be_visible()
        fits_both_widths(page, "run")

        page.get_by_label("Reason").fill("A final sale.")
        page.get_by_role("button", name="No", exact=True).click()
        expect(page.locator("#people li")).to_contain_text("A final sale.")
        page.get_by_role("button", name="Add to the dataset").click()
        expect(page.get_by_role("alert")).to_contain_text("already asks this")
        page.get_by_role("link", name="History").click()
        expect(page.locator("tbody tr")).to_contain_text(["failed", "passed"])
        fits_both_widths(page, "case")
        page.get_by_role("link", name="support", exact=True).click()
        for name in ("before", "after"):
            page.get_by_label(f"Choose {name}").check()
        fits_both_widths(page, "suite")
        page.get_by_role("button", name="side by side").click()
        expect(page.get_by_text("They differ on 20 of 50 cases")).to_be_visible()
        fits_both_widths(page, "side-by-side")


def test_tau_benchs_bookings_and_commonest_tool_error_are_found_without_sql(folder, page, data):
    folder.write("cases.csv", "id,question,answer\r\nx,Hi?,Ho\r\n")
    folder.configure(datasets=[{"id": "d", "path": "cases.csv"}]).suite()
    folder.open().import_runs("s", data / "tau-bench/gpt-4o-airline.json", name="e", mapping=TAU)
    with signed_in(folder, page):
        page.get_by_role("link", name="42.0%").click()
        fits_both_widths(page, "scorecard")
        page.get_by_role("link", name="Failures").click()
        expect(page.locator(".groups li").nth(1)).to_contain_text("payment amount does not add up")
        expect(page.locator(".slices").last.locator("tbody tr").nth(0)).to_contain_text("book_reservation")
        fits_both_widths(page, "failures")
        page.get_by_role("link", name="12 runs").click()
        expect(page.locator("#runs tbody tr")).to_have_count(12)
        page.get_by_label("Filter by").select_option("trial")
        page.get_by_role("link", name="0 50").click()
        page.get_by_label("Search").fill("MIA_LI_3668")
        page.keyboard.press("Enter")
        expect(page.locator("#runs tbody tr")).to_have_count(1)
        page.reload()  # the address holds all of it
        page.locator("#runs .id a").click()
        page.get_by_label("Expected answer").fill("booked")
        page.get_by_role("button", name="Add to the dataset").click()
        expect(page.get_by_role("status")).to_contain_text("Added the case 0 to cases.csv")
    assert (folder.path / "cases.csv").read_bytes().endswith(b'",booked\r\n')


def test_whatever_an_agent_says_is_legible_and_never_html(folder, provider, page):
    hostile = "</pre></textarea><img src=x onerror=alert(1)><b id=bold>"
    said = f"**שלום** London עולם \x1b[0m\0 {hostile} ![a](http://127.0.0.1:9/a) ![b]({PIXEL}) [c](javascript:alert(1))"
    rows = [
        {"id": hostile + "x" * 200, "task": hostile, "output": said},
        {"id": "a/../b", "output": "a" * 150_000 + "END"},
    ]
    folder.suite(model_judge()).imported([{"task": "t"} | row for row in rows])
    with signed_in(folder, page) as server:
        page.goto(f"{server.url}/ui/suites/s/evaluations/e")
        fits_both_widths(page, "long-id")
        page.locator("#runs .id a").first.click()
        output = page.locator(".output")
        expect(output).to_contain_text(f"␛[0m␀ {hostile}")
        expect(output.locator("strong")).to_have_text("שלום")
        assert (
            output.locator("strong").bounding_box()["x"] > 700
        )  # a paragraph that starts in Hebrew starts at the right
        assert (output.locator("img").get_attribute("src"), page.locator("#bold, .output a").count()) == (PIXEL, 0)
        page.get_by_text("Prompt", exact=True).click()
        expect(page.locator(".lane")).to_contain_text("Rubric:\nIs it helpful?")
        fits_both_widths(page, "legible")
        page.go_back()
        page.get_by_role("link", name="a/../b").click()
        page.get_by_role("link", name="Read all of it").first.click()
        expect(page.locator(".output")).to_contain_text("aEND")


def test_the_table_fills_in_while_the_evaluation_runs(folder, page):
    folder.agent(WAITS, numbered_cases(6)).suite(MATCH, concurrency=1).write("hold", "")
    with signed_in(folder, page) as server:
        process = folder.start("eval", "s", "--name", "e")
        try:
            wait_until(lambda: folder.has_store and len(folder.rows("FROM scores")) == 3)
            page.goto(f"{server.url}/ui/suites/s/evaluations/e")
            expect(page.locator(".decision")).to_contain_text("3 of 6 runs are decided")
        finally:
            (folder.path / "hold").unlink()
            process.communicate(timeout=60)
        expect(page.locator("#runs tbody tr")).to_have_count(6)
        expect(page.locator(".decision")).to_have_count(0)


def test_view_hands_the_browser_a_link_that_works_once_and_starts_quietly(folder, page):
    folder.suite(MATCH).imported(answers())
    browser = folder.write("browser", '#!/bin/sh\necho "$1" > opened.tmp; mv opened.tmp opened\n')
    browser.chmod(0o755)
    with serving(folder, ("view",), env=os.environ | {"BROWSER": str(browser)}, stderr=subprocess.PIPE) as server:
        wait_until((folder.path / "opened").exists)
        link = (folder.path / "opened").read_text().strip()
        page.goto(link)
        expect(page.get_by_role("heading", name="Suites")).to_be_visible()
        assert httpx2.get(link).status_code == 401
        server.process.terminate()
        assert "Warning" not in server.process.stderr.read()
    assert folder.open().access.tokens() == []
