import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.cluster import PATIENCE


@pytest.fixture
def session(transactional_db, client, django_user_model):
    """The cookie of a superuser's session."""
    client.force_login(django_user_model.objects.create(email="ops@example.com", is_superuser=True))
    return client.cookies["sessionid"].value


@pytest.fixture
def page(live_server, session, monkeypatch):
    """A signed-in page of the `chromium` on the PATH. Any error in its console fails the test."""
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on the PATH."
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright runs an event loop on this thread.
    expect.set_options(timeout=PATIENCE * 1000)
    errors = []
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context(base_url=live_server.url)
        context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append((message.text, message.location)))
        page.on("pageerror", lambda error: errors.append((error, {})))
        yield page
    assert not [error for error in errors if not error[1].get("url", "").endswith("favicon.ico")]
