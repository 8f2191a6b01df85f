import json
import os
from contextlib import closing
from http.client import HTTPConnection

ADDRESS = os.environ["CHAOS_PROVIDER"]


def tell(kind, number, what):
    """Call the provider directly, as an action does with the outside world, and return its answer."""
    with closing(HTTPConnection(ADDRESS, timeout=60)) as connection:
        connection.request("GET", f"/{kind}/{number}/{what}", headers={"X-Pid": str(os.getpid()), "X-Direct": "1"})
        return json.loads(connection.getresponse().read())
