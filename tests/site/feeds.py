import ctypes
import errno
import os
import signal
import time
from urllib.parse import urljoin

from django.db import connection, connections

from pulling import BadResponse, Credentials, Feed, Provider, Retry, Sync, Throttled, paging
from tests.site import ENDLESS_QUERIES, FLAVOURS
from tests.site.marks import hold, mark, marks
from tests.site.models import Country, Issue, Write


class Base(Provider):
    base_url = os.environ.get("TEST_PROVIDER_URL", "http://provider.test")
    client = os.environ.get("TEST_CLIENT", Provider.client)
    verify = os.environ.get("TEST_CA_FILE", True)


class Recording(Feed):
    """Writes each response. A request's properties can make its handler misbehave."""

    provider = Base
    retry = Retry(times=2, delay=0.01)
    timeout = 20

    def check(self, response):
        if response.content.startswith(b"slow down"):
            raise Throttled(int(response.content.split()[-1]))
        if response.content == b"oops":
            raise BadResponse("the body says oops")

    def on_response(self, response):
        orders = response.request.properties
        if "before" in orders:
            mark("handling", url=response.request.url)
            hold(orders["before"])
        Write.objects.create(name=response.request.url.rpartition("/")[2], value=response.text)
        mark("handled", url=response.request.url)
        if "after" in orders:
            hold(orders["after"])
        if "die" in orders:
            os.kill(os.getpid(), signal.SIGKILL)
        if "raise" in orders:
            raise RuntimeError(orders["raise"])

    def on_error(self, request, error):
        mark("gave up", url=request.url, error=type(error).__name__)


class Light(Feed):
    """Touches no table, so its pulls are settled in batches."""

    provider = Base


def provider_and_feed(name, feed_options=None, **options):
    provider = type(f"{name}Provider", (Base,), {"__module__": __name__, **options})
    return type(name, (Recording,), {"__module__": __name__, "provider": provider, **(feed_options or {})})


OneAtATime = provider_and_feed("OneAtATime", max_in_flight=1)
FourAtATime = provider_and_feed("FourAtATime", max_in_flight=4)
OnePerSecond = provider_and_feed("OnePerSecond", rate="1/s")
TenPerSecond = provider_and_feed("TenPerSecond", {"retry": Retry(times=9, delay=0)}, rate="10/s")
Metered = provider_and_feed("Metered", rate=("100/s", "3/m", "5/h"))
Other = provider_and_feed("Other")


class AlsoTenPerSecond(Recording):
    provider = TenPerSecond.provider


class Keyed(Base):
    def credentials(self):
        mark("credentials")
        return Credentials(headers={"X-Api-Key": f"s3cret-{len(marks('credentials'))}"}, params={"k": "qu3ry-secret"})


class Private(Recording):
    provider = Keyed
    timeout = 2
    retry = Retry(times=1, delay=0)


Locked = provider_and_feed("Locked", {"retry": None}, credentials=lambda self: hold("never"))


class Impatient(Recording):
    timeout = 0.5
    retry = None


class Hasty(Recording):
    handler_timeout = 1


class Posting(Recording):
    retry = None


class Locking(Recording):
    def on_response(self, response):
        Country.objects.update(code="nl")
        super().on_response(response)


class Stuck(Recording):
    """Takes a lock, and never ends, in the way that its request's `how` names."""

    handler_timeout = 1
    retry = None

    def on_response(self, response):
        Country.objects.update(code="nl")
        Write.objects.create(name="stuck")
        mark("stuck")
        how = response.request.properties["how"]
        if how == "query":
            connection.cursor().execute(ENDLESS_QUERIES[connection.vendor])
        while how == "queries":
            Write.objects.create(name="stuck")
        while how == "gil":
            ctypes.PyDLL(None).sleep(1000)
        hold("never")


class Batched(Recording):
    """The response to /hang never ends, and that to /raise raises."""

    keep_responses = "7d"
    handler_timeout = 1

    def on_responses(self, responses):
        names = [response.request.url.rpartition("/")[2] for response in responses]
        mark("batch", names=names)
        Write.objects.bulk_create(
            Write(name=name, value=each.replayed) for name, each in zip(names, responses, strict=True)
        )
        if "hang" in names:
            hold("never")
        if "raise" in names and not responses[0].replayed:
            raise RuntimeError("at fault")


class Streamed(Feed):
    provider = Base
    stream = True
    timeout = 120

    def on_response(self, response):
        mark("streamed", lines=sum(1 for _ in response.lines()), size=os.fstat(response.file.fileno()).st_size)
        hold("streamed")


class Small(Recording):
    max_bytes = 100_000


class Conditional(Recording):
    conditional = True


class Paged(Recording):
    def on_response(self, response):
        if link := response.json().get("next"):
            self.pull(urljoin(response.url, link), method=response.request.method)


class Watched(Recording):
    stale_after = 60


class Supplied(Recording):
    def scheduled_requests(self, scheduled):
        mark("supplied")
        tick = len(marks("supplied"))
        if tick == 2:
            raise RuntimeError("no list today")
        return [f"/{scheduled.key}-{tick}"]


class Waiting(Feed):
    """Its handlers hold no transaction while they wait, and so not SQLite's one write lock."""

    provider = Base
    atomic = False

    def on_response(self, response):
        mark("handling", url=response.request.url)
        hold("handlers")
        mark("handled", url=response.request.url)


class Reporting(Posting):
    """Its `on_error` finds the disk full so many times, and then its connection gone."""

    def on_error(self, request, error):
        mark("gave up")
        if (calls := len(marks("gave up"))) <= request.properties["full"]:
            raise OSError(errno.ENOSPC, "No space left on device")
        database = connections[request.properties["database"]]
        if calls == request.properties["full"] + 1 and database.vendor != "sqlite":
            database.ensure_connection()
            database.connection.close()
        Write.objects.using(database.alias).create(name="reported")


class ReportingWithoutTransaction(Reporting):
    atomic = False


class Anywhere(Recording):
    provider = None


if "declared" in FLAVOURS:

    class Newer(Recording):
        pass


def look(name, ready_at=1, hold_on=None):
    """A poll's function: its result is the number of times that it has been called."""
    mark(f"polled {name}", clock=time.time())
    if hold_on:
        hold(hold_on)
    count = len(marks(f"polled {name}"))
    return {"count": count, "ready": count >= ready_at}


def is_ready(result):
    return (result.json() if hasattr(result, "json") else result)["ready"]


def keep(result, name, hold_on=None):
    Write.objects.create(name=name, value=result.json() if hasattr(result, "json") else result)
    mark("kept")
    if hold_on:
        hold(hold_on)


def alert(state):
    mark("alert", status=state.status)


class Issues(Sync):
    provider = Base
    path = "/issues"
    paging = paging.LinkHeader()
    model = Issue
    scope = {"customer": "account", "repo": "repo"}
    key = "number"
    fields = {"number": "number", "title": "title"}
    missing = "delete"


class DyingIssues(Issues):
    """Kills its worker once as it writes a second page, and once as it removes rows."""

    def on_change(self, created, updated, removed):
        Write.objects.create(name=self.account, value=[len(created), len(removed)])
        moment = "removing" if removed else Write.objects.filter(name=self.account).count()
        if self.account == "0" and moment in (2, "removing") and not marks(f"died {moment}"):
            mark(f"died {moment}")
            os.kill(os.getpid(), signal.SIGKILL)
