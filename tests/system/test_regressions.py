import pytest
from playwright.sync_api import expect

from tests.support.regressions import write_reports
from tests.support.services import screenshot


@pytest.fixture
def reports(folder):
    return write_reports(folder)


def test_the_html_report_filters_searches_and_loads_nothing(reports, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((reports / "r.html").as_uri())
    expect(page.locator("#count")).to_have_text("41 cases shown")
    page.get_by_label("Filter").select_option("broke")
    expect(page.locator(".run:visible")).to_have_count(2)
    page.get_by_label("Search").fill("OWNED")
    page.locator(".run:visible > summary").click()
    expect(page.locator(".run:visible h2")).to_have_text(["after failed", "before (baseline) passed"])
    expect(page.locator(".run:visible .output").first).to_contain_text('<script>document.title="owned"</script>')
    assert (page.title(), len(requested)) == ("s / after", 1)
    screenshot(page, "report")
