"""A second click, or a second person, does no harm."""

import threading

import pytest
from django.core.signals import request_started
from playwright.sync_api import expect

from pulling.models import Pull, QueuedPull
from pulling.testing import respond
from scheduled_actions import CronTrigger
from scheduled_actions.admin.once import REPEATED, OnceAdmin
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import drain
from tests.operating.pages import url
from tests.operating.scene import register
from tests.site.feeds import Recording
from tests.support.cluster import PATIENCE
from tests.support.signals import connected
from workflows.models import QueuedEvent


@pytest.fixture
def click_twice(page, monkeypatch):
    """Give a function that clicks again while the server is answering the first click."""

    def click(name):
        acted, came_again = threading.Event(), threading.Event()
        tell = OnceAdmin.message_user

        def tell_slowly(*args, **kwargs):
            acted.set()
            assert came_again.wait(PATIENCE)
            tell(*args, **kwargs)

        def note_request(environ, **_):
            if acted.is_set() and environ["REQUEST_METHOD"] == "POST":
                came_again.set()

        page.get_by_role("link", name="Go back").wait_for()
        page.wait_for_load_state()  # Until its styles have come, the button may move.
        box = page.get_by_role("button", name=name, exact=True).bounding_box()
        with monkeypatch.context() as patch, connected(note_request, request_started):
            patch.setattr(OnceAdmin, "message_user", tell_slowly)
            page.mouse.click(box["x"] + 9, box["y"] + 9)
            assert acted.wait(PATIENCE)
            while not came_again.wait(0.2):  # Chromium may drop a click on a page that it is leaving.
                page.mouse.click(box["x"] + 9, box["y"] + 9)
            expect(page.locator(".messagelist")).to_contain_text(REPEATED)

    return click


def fill_in_an_event(page):
    page.get_by_label("Type:").fill("pay")
    page.get_by_label("Data:").fill('{"amount": 5}')


def test_an_event_is_sent_once_after_a_double_click_or_going_back(page, click_twice):
    page.goto(url(QueuedEvent, "send"))
    fill_in_an_event(page)
    click_twice("Send")

    page.go_back()
    fill_in_an_event(page)
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".messagelist")).to_contain_text(REPEATED)

    drain()
    assert QueuedEvent.objects.count() == 1


def test_a_post_is_retried_once_and_its_row_leads_to_the_retry(page, click_twice):
    Recording.pull("/pay", method="POST")
    with respond({"/pay": 404}):
        drain(raise_errors=False)
    page.goto(url(Pull))
    page.get_by_role("button", name="Retry:").click()
    click_twice("Yes, retry")

    expect(page.get_by_role("button", name="Retry:")).to_have_count(0)
    page.locator("#result_list").get_by_role("link", name="Retried").click()
    expect(page).to_have_url(url(QueuedPull.objects.get()))


def test_the_second_of_two_people_is_told_what_the_first_saved(page):
    instance, other = register(trigger=CronTrigger("0 3 * * *"), parameters={"size": 1}), page.context.new_page()
    for each in (page, other):
        each.goto(url(instance))
    other.get_by_label("Expression:").fill("0 4 * * *")
    other.get_by_role("button", name="Save", exact=True).click()
    expect(other.locator(".messagelist")).to_be_visible()

    page.get_by_label("Timeout:").fill("60")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".errorlist li")).to_contain_text(
        ["Nothing was saved", "was “0 3 * * *”, and is now “0 4 * * *”"]
    )
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist")).to_be_visible()

    saved = ActionInstance.objects.get()
    assert (saved.trigger.definition, saved.timeout) == (CronTrigger("0 4 * * *"), 60)
