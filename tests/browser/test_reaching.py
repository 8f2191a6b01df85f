"""What an operator has focused, selected, opened or typed is left alone."""

from playwright.sync_api import expect

from scheduled_actions.models import ActionInstance, Execution
from tests.operating.pages import url
from tests.operating.scene import register


def selected(page):
    return page.evaluate("getSelection().toString()")


def test_a_refresh_keeps_the_focus_on_its_link_and_never_gives_it_to_another_button(page):
    instance = register()
    first = instance.execute(delay=3600)
    page.goto(url(instance))
    link = page.get_by_role("link", name=f"#{first.pk}", exact=True)
    link.focus()

    second = instance.execute(delay=3600)

    expect(page.locator(".pl-table tbody a")).to_have_text([f"#{second.pk}", f"#{first.pk}"])
    expect(link).to_be_focused()

    page.get_by_role("button", name="Disable").focus()
    instance.disable()

    expect(page.get_by_role("button", name="Enable")).not_to_be_focused()


def test_a_page_goes_on_around_a_selection_and_says_when_that_is_out_of_date(page):
    execution = register().execute(delay=3600)
    row, status = Execution.objects.filter(pk=execution.pk), page.locator(".pl-facts .pl-pill")
    row.update(log="first line")
    page.goto(url(execution))
    log, notice = page.locator(".pl-section-log pre"), page.get_by_text("The selected text is out of date")
    log.dblclick(position={"x": 20, "y": 20})

    row.update(log="first line\nsecond line", error="Something new")

    expect(log).to_contain_text("second line")
    expect(page.locator(".pl-section-error")).to_contain_text("Something new")
    expect(notice).to_be_hidden()
    assert selected(page) == "first"

    status.dblclick()
    row.update(status="completed", result="all done")

    expect(page.locator(".pl-section-result")).to_contain_text("all done")
    expect(notice).to_be_visible()
    assert selected(page) == "queued"

    page.evaluate("getSelection().empty()")

    expect(status).to_have_text("completed")
    expect(notice).to_be_hidden()


def test_escape_or_a_click_elsewhere_closes_a_filter(page):
    page.goto(url(ActionInstance))
    summary, choice = page.locator("summary", has_text="State"), page.get_by_role("link", name="Failing")
    summary.click()
    choice.focus()

    page.keyboard.press("Escape")

    expect(choice).to_be_hidden()
    expect(summary).to_be_focused()

    summary.click()
    expect(choice).to_be_visible()
    page.locator("#content h1").click()
    expect(choice).to_be_hidden()


def test_run_now_asks_before_it_drops_edits(page):
    instance = register()
    page.goto(url(instance))
    name, run, questions = page.get_by_label("Name:"), page.get_by_role("button", name="Run now"), []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    name.fill("renamed")

    run.click()

    expect(name).to_have_value("renamed")
    assert not instance.executions.exists()

    name.fill("report")
    run.click()

    expect(page.locator(".messagelist")).to_be_visible()
    assert instance.executions.count() == 1
    assert [question.partition(".")[0] for question in questions] == ["Your edits are not saved"]
