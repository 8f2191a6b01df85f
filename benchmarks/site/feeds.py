from benchmarks import jobs
from benchmarks.common import FEED_URL, SETTINGS
from pulling import Feed, Priority, Provider


class Nginx(Provider):
    base_url = FEED_URL
    if SETTINGS.get("client") == "curl":
        client = "pulling.clients.CurlClient"
    if "rate" in SETTINGS:
        rate = f"{SETTINGS['rate']}/s"
    if "in_flight" in SETTINGS:
        max_in_flight = SETTINGS["in_flight"]


class Matches(Feed):
    provider = Nginx
    priority = Priority.LOW

    def on_response(self, response):
        jobs.handle(int(response.request.url.rpartition("/")[2]), response.json())
