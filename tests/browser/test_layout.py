from pathlib import Path

from django.template import Context, Engine

import workflows
from pulling.models import FeedState
from scheduled_actions import batch
from scheduled_actions.testing import drain
from tests.operating import scene
from tests.operating.pages import ADMINS, url
from tests.site import batched
from tests.site.feeds import Recording
from tests.site.workflows import Listener

LONG = "Unbroken" * 20
PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 700}
SCORES = Path(__file__).parents[2] / "testproject/scores"
TOO_WIDE = """[document.documentElement, ...document.querySelectorAll(".results, .pl-table")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className)"""
LABELS = "(cells) => cells.map((cell) => getComputedStyle(cell, '::before').content)"


def test_every_page_fits_a_phone_and_a_desktop_however_long_a_name_is(page):
    rows = {type(row): row for row in vars(scene.build()).values()}
    instance, unit = scene.register(LONG), workflows.start(Listener(key=LONG), id=LONG)
    instance.execute(delay=3600)
    Recording.provider.for_account(LONG).configure(rate="5/h")
    Recording.schedule(LONG, f"/{LONG}", every=3600, delay=3600, account=LONG)
    with batch(LONG) as going:
        Recording.pull(f"/{LONG}", delay=3600, account=LONG)
        batched.branch.enqueue("fail")
    workflows.trigger(LONG, key=LONG)
    drain(raise_errors=False)
    others = [url(instance), url(instance, "delete"), url(unit), url(going), url(FeedState, feed=Recording.dotted_path)]

    for address in [*(url(each.model) for each in ADMINS), *map(url, rows.values()), *others]:
        assert page.goto(address).ok
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            assert page.evaluate(TOO_WIDE) == [], (address, size)


def test_on_a_phone_each_cell_of_a_list_and_of_a_timeline_has_its_label(page):
    unit = workflows.start(Listener())
    drain()
    page.set_viewport_size(PHONE)

    for address, cells, labels in [
        (url(type(unit)), "#result_list td", {"Status", "Step", "Changed"}),
        (url(unit), ".pl-section-timeline td", {"When", "Step", "Outcome", "Took"}),
    ]:
        page.goto(address)
        assert labels <= {label.strip('"') for label in page.locator(cells).evaluate_all(LABELS)}


def test_the_demos_table_keeps_its_points_on_a_phone(page):
    team = {"team": "Borussia Mönchengladbach", "results": "W" * 34, "scored": 100, "conceded": 100, "points": 102}
    match = {"home": team["team"], "away": team["team"]}
    board = Engine(dirs=[SCORES / "templates"]).get_template("scores/board.html")
    page.set_viewport_size(PHONE)

    page.set_content(f"<main>{board.render(Context({'table': [team], 'live': [match]}))}</main>")
    page.add_style_tag(path=SCORES.parent / "static/site.css")

    assert page.evaluate(TOO_WIDE) == []
    points = page.locator("td.points").bounding_box()
    assert points["x"] + points["width"] <= PHONE["width"]
