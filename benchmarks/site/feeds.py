from benchmarks import jobs
from benchmarks.common import FEED_URL, SERVERS, SETTINGS
from pulling import Credentials, Feed, Priority, Provider, Revoked

PROPERTIES = SETTINGS.get("properties", False)


class Nginx(Provider):
    base_url = SERVERS["nginx_tls"] if SETTINGS.get("tls") else FEED_URL
    verify = SERVERS["ca_file"]
    if SETTINGS.get("client") == "curl":
        client = "pulling.clients.CurlClient"
    if "rate" in SETTINGS:
        rate = f"{SETTINGS['rate']}/s"
    if "in_flight" in SETTINGS:
        max_in_flight = SETTINGS["in_flight"]
    account_rate = SETTINGS.get("account_rate")
    if SETTINGS.get("tokens"):

        def credentials(self):
            if self.account == "troubled":
                raise Revoked
            return Credentials(headers={"Authorization": f"Bearer token-of-{self.account}"}, ttl=3600)


def number_of(request):
    return request.properties["number"] if PROPERTIES else int(request.url.rpartition("/")[2])


class Matches(Feed):
    provider = Nginx
    priority = Priority.LOW
    atomic = SETTINGS.get("atomic", True)

    if SETTINGS.get("many"):

        def on_responses(self, responses):
            jobs.handle_many({number_of(response.request): response.json() for response in responses})

    else:

        def on_response(self, response):
            jobs.handle(number_of(response.request), response.json())


class Limited(Nginx):
    rate = "50/s"


class Live(Matches):
    provider = Nginx if SETTINGS.get("one_provider") else Limited
    priority = Priority.HIGHEST


def another(number):
    provider = type(f"Nginx{number}", (Nginx,), {"__module__": __name__})
    return type(f"Matches{number}", (Matches,), {"__module__": __name__, "provider": provider})


FEEDS = [Matches, *map(another, range(1, SETTINGS.get("providers", 1)))]
