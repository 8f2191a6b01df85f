"""The user code that every tool runs. Each job appends its number and the time to a file that the harness reads."""

import functools
import json
import os
import struct
import threading
import time

import requests

from benchmarks.common import FEED_URL, SCRATCH, SETTINGS, configure_django, sql

MARK = struct.Struct("qd")
MARKS = SCRATCH / "marks"
UPDATE = SETTINGS.get("update", False)
_marks = os.open(MARKS, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_thread = threading.local()


def noop(number):
    os.write(_marks, MARK.pack(number, time.time()))
    return number


def handle(number, document):
    events = len(document["events"])
    if UPDATE:
        scores().filter(pk=number).update(events=events)
    noop(number)
    return events


def handle_many(documents):
    """Update the rows of many documents, given by number, in one statement."""
    rows = [scores().model(number=number, events=len(each["events"])) for number, each in documents.items()]
    scores().bulk_create(rows, update_conflicts=True, update_fields=["events"], unique_fields=["number"])
    for number in documents:
        noop(number)


@functools.cache
def scores():
    """Return the manager of the site's table, setting Django up for a tool that has not."""
    from django.conf import settings
    from django.db import connections

    if not settings.configured:
        # On a local database, blocking an event loop for a query is faster than handing the query to a thread.
        os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
        configure_django()
        connections._connections = threading.local()  # Else each asyncio task would open a connection of its own.
    from benchmarks.site.models import Score

    return Score.objects


def pull(number):
    if not hasattr(_thread, "session"):
        _thread.session = requests.Session()
        _thread.session.trust_env = False  # Spares a search for proxies and .netrc at every request.
    response = _thread.session.get(f"{FEED_URL}/matches/{number}", timeout=30)
    response.raise_for_status()
    return handle(number, response.json())


@functools.cache
def _async_get():
    connections = SETTINGS.get("connections", 100)
    if SETTINGS["client"] == "curl":
        from benchmarks.curl import AsyncCurl

        return AsyncCurl(connections).get

    import aiohttp

    connector = aiohttp.TCPConnector(limit=connections)
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), raise_for_status=True)

    async def get(url):
        async with session.get(url) as response:
            return await response.read()

    return get


async def pull_async(number):
    return handle(number, json.loads(await _async_get()(f"{FEED_URL}/matches/{number}")))


def write_row(number):
    sql("INSERT INTO bench_row VALUES (%s)", number)
