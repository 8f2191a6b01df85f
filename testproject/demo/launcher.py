"""Runs the provider and the site on threads of this process, and `qcluster` as its child."""

import contextlib
import fcntl
import logging.config
import os
import secrets
import socketserver
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import django
from django.contrib.auth import get_user_model
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

import logging_json
from testproject.demo import CONTROLS, DIRECTORY, shops
from testproject.demo.cluster import Cluster
from testproject.demo.provider import StandIn
from testproject.demo.replay import Replay


def run(replay: Replay, port: int) -> None:
    """Serve until interrupted."""
    with empty_directory(), (DIRECTORY / "site.log").open("a") as log, StandIn(replay) as provider:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="testproject.settings",
            DEMO_SECRET_KEY=secrets.token_urlsafe(),
            DEMO_SCORES_URL=provider.url,
            DEMO_SCORES_KEY=provider.key,
            DEMO_SHOPS_URL=f"{provider.url}/shops",
        )
        django.setup()
        from testproject.demo.switches import Controls

        cluster = Cluster()
        controls = Controls(provider, cluster)
        site = bind_site(port, {CONTROLS: controls})
        logging.config.dictConfig(logging_json.config(service="scores", stream=log))
        call_command("migrate", verbosity=0)
        password = secrets.token_hex(8)
        get_user_model().objects.create_superuser("admin", password=password)
        for shop in shops.NAMES:
            controls.connect(shop)
        with serving(provider), serving(site), contextlib.closing(cluster):
            cluster.start()
            address = f"http://127.0.0.1:{site.server_port}/"
            print(f"Live scores  {address}")
            print(f"Customers    {address}customers")
            print(f"A bad day    {address}bad-day")
            print(f"Admin        {address}admin/  user: admin  password: {password}")
            print(f"JSON logs    {DIRECTORY}/cluster.log and site.log")
            print("Ctrl-C stops everything.", flush=True)
            watch(cluster)


def watch(cluster: Cluster) -> None:
    """Say when the season ends, and when the cluster stops other than by its switch."""
    from testproject.scores import league
    from testproject.scores.models import Match

    to_be_played = Match.objects.exclude(kickoff=None)
    is_over, was_running = False, True
    while True:
        time.sleep(0.25)
        if not is_over and to_be_played.exists() and not to_be_played.exclude(status=Match.Status.FINISHED).exists():
            is_over = True
            print(f"The season is over. {league.summary()}", flush=True)
        state = cluster.state
        if was_running and state == "stopped" and not cluster.was_told_to_stop:
            print(f"qcluster has stopped; {DIRECTORY}/cluster.log says why. The bad day's page starts it.", flush=True)
        was_running = state == "running"


@contextlib.contextmanager
def empty_directory() -> Iterator[None]:
    """Clear away the last run's database and logs, unless that run is still going."""
    DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (DIRECTORY / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"A demo is already running in {DIRECTORY}. Stop it, or name another DEMO_DIRECTORY.")
        for name in ("db.sqlite3", "db.sqlite3-wal", "db.sqlite3-shm", "site.log", "cluster.log"):
            (DIRECTORY / name).unlink(missing_ok=True)
        yield


def bind_site(port: int, extras: dict[str, Any]) -> ThreadedWSGIServer:
    """Listen on the port, or on a free one when it is taken. Each request gets `extras` in its `META`."""
    try:
        site = ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler)
    except OSError:
        site = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    application = StaticFilesHandler(get_wsgi_application())
    site.set_app(lambda environ, start_response: application(environ | extras, start_response))
    return site


@contextlib.contextmanager
def serving(server: socketserver.BaseServer) -> Iterator[None]:
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
