import pytest
from django.db import connection

from scheduled_actions.engine import clock
from tests.support.arrivals import KernelTimedServer
from tests.support.cluster import Cluster
from tests.support.markers import pytest_collection_modifyitems, pytest_configure  # noqa: F401


@pytest.fixture(autouse=True)
def _marks_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TEST_MARKS", str(tmp_path_factory.mktemp("marks")))


@pytest.fixture(autouse=True)
def _no_clock_without_a_database(request, monkeypatch):
    """Else a test that reads the clock would pass or fail by how lately another test had read the database's."""
    if not request.node.get_closest_marker("database"):
        monkeypatch.setattr(clock, "_sync_at", 0)


@pytest.fixture(autouse=True)
def _clock_readings_are_not_counted(monkeypatch):
    """The clock asks the database for the time every few seconds, which would at times add to a count of queries."""
    read = clock._read

    def read_uncounted():
        was_counting, connection.force_debug_cursor = connection.force_debug_cursor, False
        try:
            return read()
        finally:
            connection.force_debug_cursor = was_counting

    monkeypatch.setattr(clock, "_read", read_uncounted)


@pytest.fixture
def still_clock(db, monkeypatch):
    """Only `advance` moves the clock, so the time that the test itself takes decides nothing."""
    began = round(clock.time(), 6)
    monkeypatch.setattr(clock, "real_time", lambda: began)


@pytest.fixture
def start_cluster(transactional_db, tmp_path):
    """Give a function that starts a real cluster, and takes `Cluster`'s options. All are killed after the test."""
    clusters = []

    def start(**options):
        clusters.append(Cluster(tmp_path / f"cluster-{len(clusters)}.log", **options))
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.kill()
        print(f"--- {cluster.log.name}\n{cluster.log.read_text()[-20_000:]}")


@pytest.fixture
def server(monkeypatch):
    """A real HTTP server, which is the `base_url` of the site's providers in the clusters started after it."""
    with KernelTimedServer() as server:
        monkeypatch.setenv("TEST_PROVIDER_URL", server.origin)
        yield server
