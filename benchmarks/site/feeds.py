from benchmarks import jobs
from benchmarks.common import FEED_URL, SERVERS, SETTINGS
from pulling import Feed, Priority, Provider


class Nginx(Provider):
    base_url = SERVERS["nginx_tls"] if SETTINGS.get("tls") else FEED_URL
    verify = SERVERS["ca_file"]
    if SETTINGS.get("client") == "curl":
        client = "pulling.clients.CurlClient"
    if "rate" in SETTINGS:
        rate = f"{SETTINGS['rate']}/s"
    if "in_flight" in SETTINGS:
        max_in_flight = SETTINGS["in_flight"]


class Matches(Feed):
    provider = Nginx
    priority = Priority.LOW
    atomic = SETTINGS.get("atomic", True)

    def on_response(self, response):
        jobs.handle(int(response.request.url.rpartition("/")[2]), response.json())


def another(number):
    provider = type(f"Nginx{number}", (Nginx,), {"__module__": __name__})
    return type(f"Matches{number}", (Matches,), {"__module__": __name__, "provider": provider})


FEEDS = [Matches, *map(another, range(1, SETTINGS.get("providers", 1)))]
