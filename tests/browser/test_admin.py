from playwright.sync_api import expect

from scheduled_actions.models import ActionInstance, Cluster
from tests.operating.pages import url
from tests.site.actions import Note


def test_an_action_is_created_disabled_enabled_run_watched_and_cancelled(page, start_clusters):
    page.goto(url(Cluster))
    expect(page.get_by_text("No cluster is alive")).to_be_visible()
    clusters = start_clusters()
    expect(page.locator(".pl-workers")).to_have_count(len(clusters))
    expect(page.get_by_text("All is well")).to_be_visible()

    page.goto(url(ActionInstance, "add"))
    page.get_by_label("Name:").fill("report")
    page.get_by_label("Action:").select_option(Note.dotted_path)
    page.get_by_label("Parameters:").fill('{"hold": "report"}')
    page.get_by_label("Trigger:").select_option("cron")
    expect(page.get_by_label("Every:")).to_be_hidden()
    page.get_by_label("Expression:").fill("61 3 1 1 *")
    expect(page.locator("#pl-preview.pl-bad")).to_contain_text("61")
    page.get_by_label("Expression:").fill("30 3 1 1 *")
    expect(page.locator("#pl-preview li")).to_contain_text(["-01-01 03:30:00"] * 5)
    page.get_by_role("button", name="Save", exact=True).click()
    page.locator(".breadcrumbs").get_by_role("link", name="Action instances").click()

    page.get_by_role("button", name="Disable: report").click()
    expect(page.locator("#result_list .pl-pill")).to_have_text("disabled")
    page.wait_for_load_state()  # Until then, Django's script for this box may not have run.
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("enable")
    page.get_by_role("button", name="Go", exact=True).click()
    page.get_by_role("button", name="Run now: report").click()
    page.locator(".messagelist").get_by_role("link").click()

    expect(page.locator(".pl-section-log")).to_contain_text("holding")
    expect(page.locator("progress")).to_have_attribute("value", "3.0")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Yes, cancel").click()
    expect(page.locator(".pl-facts .pl-pill")).to_have_text("cancelled")
