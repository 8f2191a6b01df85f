from pathlib import Path

from playwright.sync_api import expect

SCRIPT = Path(__file__).parents[2] / "testproject/static/live.js"
PAGE = '<body data-url="/fresh"><p id="offline" hidden>Offline</p><p id="score" data-live>{}</p>'


def test_a_demo_page_says_when_a_request_hangs_and_then_goes_on(page):
    held = []
    page.route("**/first", lambda route: route.fulfill(content_type="text/html", body=PAGE.format("old")))
    page.route("**/fresh", lambda route: route.fulfill(body=PAGE.format("new")) if is_back else held.append(route))
    is_back = False
    page.goto("/first")
    page.add_script_tag(path=SCRIPT)

    expect(page.locator("#offline")).to_be_visible()
    is_back = True

    expect(page.locator("#score")).to_have_text("new")
    expect(page.locator("#offline")).to_be_hidden()
