import os
import signal
import time

from django.db.models import F

from pulling import Credentials, Feed, Priority, Provider, Retry
from tests.chaos.site.models import Account, Document, Entry, note
from tests.chaos.site.witness import ADDRESS, signature, tell

RATE = 50


class Open(Provider):
    base_url = f"http://{ADDRESS}"
    client = os.environ.get("CHAOS_CLIENT", Provider.client)

    def credentials(self):
        return Credentials(headers=signature())


class Limited(Open):
    rate = f"{RATE}/s"


class Unsteady(Open):
    """Has outages, which hold up no other provider's work."""


class Strict(Open):
    """Throttles with a 403."""


class Bank(Open):
    """Its slow handlers would narrow the window of another provider's pulls."""


class Crowded(Open):
    """Is asked for more at once than a worker has descriptors."""


def subject(request):
    _, kind, number, _ = request.url.rsplit("/", 3)
    return kind, int(number)


def die(kind, number):
    tell(kind, number, "dying")
    os.kill(os.getpid(), signal.SIGKILL)


class Light(Feed):
    """Writes nothing on success, so its pulls are settled in batches."""

    provider = Open
    retry = Retry(times=100, delay=0.05, max_delay=0.5)
    timeout = 15

    def on_error(self, request, error):
        note(*subject(request), f"failed: {type(error).__name__}: {error}")


class Written(Light):
    def on_response(self, response):
        note(*subject(response.request), "done")


class Metered(Written):
    provider = Limited
    timeout = 1


class Transfer(Written):
    def on_response(self, response):
        _, number = subject(response.request)
        for pk in (1, 2) if number % 2 else (2, 1):
            Account.objects.filter(pk=pk).update(balance=F("balance") + 1)
            time.sleep(0.01)
        super().on_response(response)


class Poison(Written):
    def on_response(self, response):
        super().on_response(response)
        die(*subject(response.request))


class Outage(Written):
    provider = Unsteady
    retry = Feed.retry


class Forbidden(Written):
    provider = Strict
    retry = None


class Crowd(Written):
    provider = Crowded
    retry = Retry(times=1, delay=0.05)


class Slow(Light):
    """Has no transaction, which would hold SQLite's write lock while it waits. So its handlers may be run twice."""

    atomic = False

    def on_error(self, request, error):
        kind, number = subject(request)
        if not Entry.objects.filter(kind=kind, number=number, what__startswith="failed").exists():
            super().on_error(request, error)


class Payment(Slow):
    provider = Bank

    def on_response(self, response):
        time.sleep(0.5)
        tell(*subject(response.request), "handled")


class Bulky(Written):
    def on_response(self, response):
        Document.objects.create(content=os.urandom(2**20))
        super().on_response(response)


class Heavy(Slow):
    """Computes and waits by turns, for as long as the provider says that it is busy."""

    priority = Priority.LOWEST
    handler_timeout = 120

    def on_response(self, response):
        while tell(*subject(response.request), "stride")["busy"]:
            until = time.thread_time() + 0.008
            while time.thread_time() < until:
                pass
            time.sleep(0.06)
        tell(*subject(response.request), "handled")


class Live(Light):
    priority = Priority.HIGHEST

    def on_response(self, response):
        tell("live", 0, "handled")


def look(number):
    return tell("poll", number, "look")


def is_ready(result):
    return (result if isinstance(result, dict) else result.json())["seen"] > 1


def keep(result, number):
    note("poll", number, "done")


def alert(state, number):
    note("poll", number, f"failed: {state.error}")
