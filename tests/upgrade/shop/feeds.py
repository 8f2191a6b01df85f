import os

from django.dispatch import receiver

from pulling import Credentials, Feed, Poll, Provider, Request, Retry
from pulling.signals import feed_stale

from .models import VERSION, perform


class Supplier(Provider):
    base_url = os.environ["SHOP_PROVIDER"]

    def credentials(self):
        account = getattr(self, "account", None)  # The release has no such attribute.
        return Credentials(headers={"X-Api-Key": f"secret of {account}" if account else "secret"})


class MeteredSupplier(Supplier):
    rate = "3/d"


class ThrottlingSupplier(Supplier):
    pass


class DisabledSupplier(Supplier):
    pass


class Prices(Feed):
    provider = Supplier
    retry = Retry(times=1, delay="30m")
    timeout = 600

    def on_response(self, response):
        perform(response.request.properties["name"])

    @classmethod
    def ask(cls, name, **options):
        return cls.pull(path_of(name), properties={"name": name}, **options)


class Metered(Prices):
    provider = MeteredSupplier


class Throttled(Prices):
    provider = ThrottlingSupplier


class Disabled(Prices):
    provider = DisabledSupplier


class Conditional(Prices):
    conditional = True


class Supplied(Prices):
    def scheduled_requests(self, scheduled):
        return [Request("/supplied-account-schedule", properties={"name": "supplied account schedule"})]


class Stale(Prices):
    stale_after = "1d"


@receiver(feed_stale)
def on_stale(feed, **_):
    perform(f"signal that {feed.__name__} is stale")


def path_of(name):
    return "/" + name.replace(" ", "-")


def look(name):
    if VERSION == "released" and name.startswith("running"):
        perform(name)
    return {"name": name, "ready": VERSION == "present" or not name.startswith(("waiting", "abandoned"))}


def is_ready(result):
    return result["ready"] if isinstance(result, dict) else result.json()["ready"]


def on_ready(result, name):
    perform(name)


def poll(name, *, request=False, delay="30m", **options):
    asking = Poll(Prices.request(path_of(name), **options)) if request else Poll(look, name=name)
    asking = asking.until_true(is_ready).then(on_ready, name=name).retry(Retry(times=1, delay="30m"))
    return asking.static_delay(delay).execute(id=name)
