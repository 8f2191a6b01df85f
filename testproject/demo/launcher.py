"""Runs the provider and the site on threads of this process, and `qcluster` as its child."""

import contextlib
import fcntl
import logging.config
import os
import secrets
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import django
from django.contrib.auth import get_user_model
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

import logging_json
from testproject.demo import DIRECTORY
from testproject.demo.provider import StandIn
from testproject.demo.replay import Replay

MANAGE = Path(__file__).parents[1] / "manage.py"


def run(replay: Replay, port: int) -> None:
    """Serve until interrupted."""
    with empty_directory(), (DIRECTORY / "site.log").open("a") as log, StandIn(replay) as provider:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="testproject.settings",
            DEMO_SECRET_KEY=secrets.token_urlsafe(),
            DEMO_SCORES_URL=provider.url,
            DEMO_SCORES_KEY=provider.key,
        )
        django.setup()
        site = bind_site(port)
        logging.config.dictConfig(logging_json.config(service="scores", stream=log))
        call_command("migrate", verbosity=0)
        password = secrets.token_hex(8)
        get_user_model().objects.create_superuser("admin", password=password)
        with serving(provider), serving(site), qcluster() as cluster:
            address = f"http://127.0.0.1:{site.server_port}/"
            print(f"Live scores  {address}")
            print(f"Admin        {address}admin/  user: admin  password: {password}")
            print(f"JSON logs    {DIRECTORY}/cluster.log and site.log")
            print("Ctrl-C stops everything.", flush=True)
            watch(cluster)


def watch(cluster: subprocess.Popen[bytes]) -> None:
    from testproject.scores import league
    from testproject.scores.models import Match

    to_be_played = Match.objects.exclude(kickoff=None)
    while cluster.poll() is None:
        if to_be_played.exists() and not to_be_played.exclude(status=Match.Status.FINISHED).exists():
            print(f"The season is over. {league.summary()}", flush=True)
            cluster.wait()
        time.sleep(0.25)
    sys.exit(f"qcluster has stopped; {DIRECTORY}/cluster.log says why.")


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


def bind_site(port: int) -> ThreadedWSGIServer:
    """Listen on the port, or on a free one when it is taken."""
    try:
        site = ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler)
    except OSError:
        site = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    site.set_app(StaticFilesHandler(get_wsgi_application()))
    return site


@contextlib.contextmanager
def serving(server: socketserver.BaseServer) -> Iterator[None]:
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


@contextlib.contextmanager
def qcluster() -> Iterator[subprocess.Popen[bytes]]:
    with (DIRECTORY / "cluster.log").open("ab") as log:
        cluster = subprocess.Popen([sys.executable, MANAGE, "qcluster"], stdout=log, stderr=log)
    try:
        yield cluster
    finally:
        cluster.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            cluster.wait(30)
        cluster.kill()
