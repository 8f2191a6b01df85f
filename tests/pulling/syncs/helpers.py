from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count

from pulling import Provider, Since, Sync, paging
from pulling.testing import respond
from scheduled_actions.testing import drain
from tests.site.models import Issue

START = datetime(2020, 1, 1, tzinfo=UTC)
PATH = "/repos/site/issues"
OURS = {"account": 7, "repo": "site"}
_numbers = count()


class Forge(Provider):
    base_url = "https://forge.example.com"


class Issues(Sync):
    provider = Forge
    path = "/repos/{repo}/issues"
    paging = paging.LinkHeader()
    model = Issue
    scope = {"customer": "account", "repo": "repo"}
    key = "number"
    fields = {"number": "number", "title": "title", "author": "user.login", "updated_at": "updated_at"}
    since = Since("updated_at", param="since")
    missing = "delete"


def variant(base=Issues, /, **attributes):
    return type(f"Sync{next(_numbers)}", (base,), {"__module__": __name__, **attributes})


def at(minutes):
    return (START + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


def issue(number, title="open", minute=0, **more):
    return {"number": number, "title": title, "user": {"login": "ann"}, "updated_at": at(minute), **more}


def titles(**filters):
    return dict(Issue.objects.filter(**filters).values_list("number", "title"))


def counts(run):
    run.refresh_from_db()
    return {name: value for name, value in run.counts.items() if value and name != "pages"}


class Tracker:
    """A provider's list, paged by offset, so that its pages shift. `before(page)` is called for each request."""

    def __init__(self, size=0, per_page=3):
        self.records = {number: issue(number) for number in range(1, size + 1)}
        self.per_page, self.minute, self.before = per_page, 1000, lambda page: None

    def __call__(self, request):
        page, since = int(request.params.get("page", 1)), request.params.get("since", "")
        if answer := self.before(page):
            return answer
        listed = [each for _, each in sorted(self.records.items()) if (each.get("updated_at") or "") >= since]
        headers = {"Date": format_datetime(START + timedelta(minutes=self.minute), usegmt=True)}
        if len(listed) > page * self.per_page:
            headers["Link"] = f'<?page={page + 1}&since={since}>; rel="next"'
        return 200, listed[(page - 1) * self.per_page :][: self.per_page], headers


def finish(run, answer, path=PATH):
    """Drain with this answer, and return the run as it then is, with the requests in `sent`."""
    with respond({path: answer}) as run.sent:
        drain(raise_errors=False)
    run.refresh_from_db()
    return run


def synced(answer, sync=Issues, **options):
    return finish(sync.run(**OURS | options), answer)
