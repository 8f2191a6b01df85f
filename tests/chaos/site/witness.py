import errno
import json
import os
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

ADDRESS = os.environ["CHAOS_PROVIDER"]


def signature():
    return {"X-Pid": f"{os.getpid()} {os.getpgrp()}"}


def tell(kind, number, what, headers=None):
    """Call the provider directly, as an action does with the outside world, and return its answer."""
    with closing(HTTPConnection(ADDRESS, timeout=60)) as connection:
        headers = signature() | {"X-Direct": "1"} | (headers or {})
        connection.request("GET", f"/{kind}/{number}/{what}", headers=headers)
        return json.loads(connection.getresponse().read())


@contextmanager
def span(kind, number, headers):
    """Tell of a block's beginning, and of its end even if that must wait for a descriptor."""
    answer = tell(kind, number, "begin", headers)
    try:
        yield answer
    finally:
        while not _has_told(kind, number, "end", headers):
            time.sleep(0.01)


def _has_told(*arguments):
    try:
        tell(*arguments)
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        return False
    return True
