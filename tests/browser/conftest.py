import shutil

import pytest
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.support.cluster import PATIENCE


@pytest.fixture
def session(transactional_db, client, django_user_model):
    """The cookie of a superuser's session."""
    client.force_login(django_user_model.objects.create(email="ops@example.com", is_superuser=True))
    return client.cookies["sessionid"].value


@pytest.fixture
def start_clusters(start_cluster):
    """Give a function that starts the site's clusters and returns them: one on SQLite, and two on a server."""
    return lambda **options: [start_cluster(**options) for _ in range(1 if connection.vendor == "sqlite" else 2)]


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
        connection.close()  # Inside the event loop, Django has opened another, which would outlive the database.
    assert not [error for error in errors if not error[1].get("url", "").endswith("favicon.ico")]
