import os
import signal
import time

from django.db.models import F

from pulling import Credentials, Feed, Provider, Retry
from tests.chaos.site.models import Account, note
from tests.chaos.site.witness import ADDRESS, tell

RATE = 50


class Open(Provider):
    base_url = f"http://{ADDRESS}"
    client = os.environ.get("CHAOS_CLIENT", Provider.client)

    def credentials(self):
        return Credentials(headers={"X-Pid": str(os.getpid())})


class Limited(Open):
    rate = f"{RATE}/s"


def subject(request):
    _, kind, number, _ = request.url.rsplit("/", 3)
    return kind, int(number)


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
        os.kill(os.getpid(), signal.SIGKILL)


def look(number):
    return tell("poll", number, "look")


def is_ready(result):
    return (result if isinstance(result, dict) else result.json())["seen"] > 1


def keep(result, number):
    note("poll", number, "done")


def alert(state, number):
    note("poll", number, f"failed: {state.error}")
