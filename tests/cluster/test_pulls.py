"""Pulls in real clusters, against real servers, with each client."""

import gzip
import os
import signal
import time

import pytest
from django.db import connection, transaction

from pulling import Poll, Priority, Request
from pulling.clients.conformance.servers import Raw, Server, certificates
from pulling.models import ProviderState, Pull, QueuedPull
from pulling.testing import in_turn
from tests.cluster.helpers import Turnstile, until_the_queue_is_empty
from tests.pulling.helpers import ANY
from tests.site import feeds
from tests.site.feeds import Light, Other, Recording
from tests.site.marks import let_go, marks
from tests.site.models import Write
from tests.support.cluster import WIDE_MARGIN, fullest_second, wait_for, wait_for_status


def paths(server):
    return [request.url.removeprefix(server.origin).partition("?")[0] for request in server.received]


def outcomes():
    return {pull.url.rpartition("/")[2]: pull for pull in Pull.objects.all()}


def test_one_at_a_time_goes_by_priority_and_then_arrival(start_cluster, server, each_client):
    server.answers |= ANY
    for path, priority in zip("abcd", [Priority.MEDIUM, Priority.HIGH] * 2, strict=True):
        feeds.OneAtATime.pull(path, priority=priority)
    start_cluster()
    until_the_queue_is_empty()
    assert (paths(server), Write.objects.count()) == (["/b", "/d", "/a", "/c"], 4)


def test_two_clusters_share_the_rate_limit_and_max_in_flight(start_cluster, server, each_client):
    server.answers |= {
        "/fail": 500,
        "/ok": "ok",
        "/moved": (302, "", {"Location": "/ok"}),
        "/slow": (slow := Turnstile()),
    }
    for cluster in [start_cluster(paceline=WIDE_MARGIN) for _ in range(2)]:
        cluster.wait_until_up()
    feeds.TenPerSecond.pull("/fail")
    feeds.AlsoTenPerSecond.pull_many([f"/{path}?{number}" for path in ("ok", "moved") for number in range(6)])
    feeds.FourAtATime.pull_many([f"/slow?{number}" for number in range(12)])

    wait_for(lambda: Pull.objects.count() == 13)
    assert len(slow.inside) == 4
    slow.opened.set()
    until_the_queue_is_empty()

    limited = [request for request in server.received if "/slow" not in request.url]
    assert (len(limited), paths(server).count("/fail"), len(marks("gave up")), slow.most) == (28, 10, 1, 4)
    assert fullest_second(limited) <= 10


def test_a_long_queue_delays_neither_another_provider_nor_its_own_urgent_pull(start_cluster, server):
    feeds.OnePerSecond.pull_many([f"/low?{number}" for number in range(2000)])
    start_cluster()
    wait_for(lambda: server.received)
    with transaction.atomic():
        feeds.OnePerSecond.pull("/urgent", priority=Priority.HIGHEST)
        Other.pull("/other")
    begun = QueuedPull.objects.running().count() + Pull.objects.count()
    wait_for(lambda: {"/urgent", "/other"} <= set(paths(server)))
    sent = paths(server)
    assert sent[: max(sent.index("/urgent"), sent.index("/other"))].count("/low") <= begun


def test_twins_of_a_request_in_flight_make_one_more_request_after_it(start_cluster, server, each_client):
    server.answers |= {"/a": (turnstile := Turnstile()), "/b": "ok"}
    Recording.pull("/a")
    start_cluster(), start_cluster()
    wait_for(lambda: turnstile.inside)
    receipts = [Recording.pull("/a") for _ in range(5)]
    Recording.pull("/b")
    wait_for(lambda: Pull.objects.exists())
    turnstile.opened.set()
    until_the_queue_is_empty()
    assert (paths(server).count("/a"), turnstile.most) == (2, 1)
    assert [receipt.duplicate for receipt in receipts] == [False, True, True, True, True]


def test_a_429_pauses_its_provider_on_every_cluster_and_holds_no_worker(start_cluster, server, each_client):
    server.answers |= {"/a": in_turn((429, "", {"Retry-After": "3600"}), "ok"), "/b": "ok", "/other": "ok"}
    Recording.pull("/a")
    start_cluster(), start_cluster()
    wait_for(lambda: ProviderState.objects.paused().exists())
    Recording.pull("/b")
    Other.pull("/other")
    wait_for(lambda: Pull.objects.exists())
    assert paths(server) == ["/a", "/other"]
    ProviderState.objects.resume()
    until_the_queue_is_empty()
    assert Write.objects.count() == 3


def drip(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
    for _ in range(1000):
        connection.sendall(b".")
        time.sleep(0.1)


def test_whatever_a_provider_sends_over_tls_the_pull_ends_with_its_cause(start_cluster, each_client):
    answers = {
        "/drip": Raw(drip),
        "/bomb": (200, gzip.compress(bytes(20_000_000)), {"Content-Encoding": "gzip"}),
        "/cut": Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nshort"),
        "/loop": (302, "", {"Location": "/loop"}),
        "/latin": (200, "Köln".encode("latin-1"), {"Content-Type": "text/plain; charset=ISO-8859-1"}),
    }
    with Server(answers, tls=True) as server:
        feeds.Impatient.pull("/drip")
        Recording.pull_many(["/cut", "/loop", "/latin"])
        feeds.Small.pull("/bomb")
        start_cluster(env={"TEST_PROVIDER_URL": server.origin, "TEST_CA_FILE": certificates().ca_file})
        until_the_queue_is_empty()
    causes = {name: pull.error.partition(":")[0].rpartition(".")[2] for name, pull in outcomes().items()}
    assert causes == {"drip": "TimedOut", "bomb": "TooLarge", "cut": "CutBody", "loop": "TooManyRedirects", "latin": ""}
    assert list(Write.objects.values_list("value", flat=True)) == ["Köln"]


def test_credentials_are_renewed_and_reach_no_log_no_table_and_no_other_origin(start_cluster, server, each_client):
    with Server({"/landed": "ok"}) as elsewhere:
        server.answers |= {
            "/ok": lambda request: 401 if request.headers["x-api-key"] == "s3cret-1" else "ok",
            "/error": 500,
            "/away": (302, "", {"Location": elsewhere.url("/landed")}),
            "/drip": Raw(drip),
        }
        leaky = Request("/ok?leak", properties={"raise": "s3cret-2"}, headers={"Authorization": "Bearer hunter22"})
        feeds.Private.pull_many(
            [*(f"/ok?{number}" for number in range(10)), "/error?api_key=hunter22", "/away", "/drip", leaky]
        )
        cluster = start_cluster(paceline={"PULL_WORKERS": 1})
        until_the_queue_is_empty()
    assert (len(marks("credentials")), Pull.objects.filter(status="succeeded").count()) == (2, 11)
    seen = [elsewhere.received[0].url, dict(elsewhere.received[0].headers), cluster.log.read_text()]
    seen += [*Pull.objects.values_list("url", "error")]
    assert not [secret for secret in ("s3cret", "qu3ry-secret", "hunter22") if secret in str(seen)]


def test_when_a_worker_dies_gets_are_pulled_again_and_written_once_and_a_post_fails(start_cluster, server, each_client):
    server.answers |= {"/ok": "ok", "/slow": (slow := Turnstile())}
    Recording.pull_many(["/slow", Request("/slow?post", method="POST")])
    Recording.pull("/ok", properties={"after": "kill"})
    start_cluster()
    wait_for(lambda: marks("handled") and len(slow.inside) == 2)
    if connection.vendor != "sqlite":  # There, the handler's open transaction keeps all other writers out.
        Recording.pull("/slow")

    os.kill(marks("handled")[0].pid, signal.SIGKILL)
    let_go("kill")
    slow.opened.set()
    until_the_queue_is_empty()

    assert [request.method for request in server.received].count("POST") == 1
    assert "may have sent" in outcomes()["slow?post"].error
    assert Write.objects.filter(name="ok").count() == 1
    assert Write.objects.count() == Pull.objects.filter(status="succeeded").count() >= 2


def test_a_pull_that_kills_its_worker_fails_and_those_beside_it_do_not(start_cluster, server):
    server.answers["/ok"] = "ok"
    requests = [Request(f"/ok?{number}") for number in range(20)]
    requests[7] = Request("/ok?poison", properties={"die": True})
    Recording.pull_many(requests)
    start_cluster()
    until_the_queue_is_empty()
    assert "died 5 times" in outcomes()["ok?poison"].error
    assert (Write.objects.count(), Pull.objects.filter(status="succeeded").count(), len(marks("gave up"))) == (
        19,
        19,
        1,
    )


def test_a_handler_past_its_deadline_is_the_culprit_and_its_worker_is_replaced(start_cluster, server):
    server.answers["/ok"] = "ok"
    feeds.Hasty.pull("/ok?stuck", properties={"before": "never"})
    Recording.pull_many([f"/ok?{number}" for number in range(10)])
    start_cluster()
    until_the_queue_is_empty()
    assert "past its deadline" in outcomes()["ok?stuck"].error
    assert (Write.objects.count(), len(marks("handling"))) == (10, 1)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="A suspended handler would hold SQLite's one write lock.")
def test_a_stale_handlers_transaction_is_refused(start_cluster, server):
    server.answers["/a"] = in_turn("older", "newer")
    Recording.pull("/a", properties={"before": "both"})
    frozen = start_cluster(paceline={"LEASE": 2})
    wait_for(lambda: marks("handling"))
    frozen.suspend()
    start_cluster(paceline={"LEASE": 2})
    let_go("both")
    until_the_queue_is_empty()

    frozen.signal_group(signal.SIGCONT)

    wait_for(lambda: frozen.lines("pull.refused"))
    assert list(Write.objects.values_list("value", flat=True)) == ["newer"]
    assert Pull.objects.count() == 1


def test_a_backlog_is_pulled_once_through_shift_changes_and_a_graceful_stop(start_cluster, server, each_client):
    server.answers["/ok"] = "ok"
    Light.pull_many([f"/ok?{number}" for number in range(600)])
    first = start_cluster(paceline={"SHIFT": 0.2})
    wait_for(lambda: Pull.objects.count() > 100)
    assert first.stop() == 0
    start_cluster(paceline={"SHIFT": 0.2})
    until_the_queue_is_empty()
    assert (
        len(server.received) == len({request.url for request in server.received}) == Light.statistics().succeeded == 600
    )


def test_polls_survive_the_death_of_their_worker_and_their_callbacks_write_once(start_cluster, server):
    server.answers["/export"] = in_turn({"ready": False}, {"ready": True})
    by_request = (
        Poll(Recording.request("/export"))
        .until_true(feeds.is_ready)
        .static_delay(0.05)
        .then(feeds.keep, name="request")
        .execute()
    )
    by_function = Poll(feeds.look, name="p", ready_at=2).until_true(feeds.is_ready).static_delay(0.05)
    endless = Poll(feeds.look, name="endless", hold_on="never").until_true(feeds.is_ready).static_delay(1)
    start_cluster()
    wait_for_status(by_request, "succeeded")

    state = by_function.then(feeds.keep, name="function", hold_on="kill").execute()
    os.kill(wait_for(lambda: marks("kept")[1:])[0].pid, signal.SIGKILL)
    let_go("kill")
    wait_for_status(state, "succeeded")
    assert sorted(Write.objects.values_list("name", flat=True)) == ["function", "request"]
    assert len(marks("polled p")) == 2

    cancelled, timed = endless.execute(), endless.step_timeout(0.3).max_errors(1).execute()
    wait_for(lambda: marks("polled endless"))
    cancelled.cancel()
    wait_for_status(cancelled, "cancelled")
    assert "step_timeout" in wait_for_status(timed, "failed").error


def test_poison_pulls_that_wait_for_quota_hold_up_no_other_provider(start_cluster, server):
    server.answers |= {"/poison": "ok", "/other": "ok"}
    feeds.Metered.pull_many([f"/poison?{number}" for number in range(5)])
    QueuedPull.objects.update(crashes=2)
    start_cluster()
    wait_for(lambda: Pull.objects.count() == 3)
    Other.pull("/other")
    wait_for(lambda: Pull.objects.count() == 4)
    assert (paths(server), Write.objects.count()) == (["/poison"] * 3 + ["/other"], 4)


def test_a_poison_pull_claimed_beside_other_providers_runs_alone(start_cluster, server):
    server.answers |= {"/poison": (turnstile := Turnstile()), "/ok": "ok"}
    Recording.pull("/poison")
    QueuedPull.objects.update(crashes=2)
    for feed in (Other, feeds.FourAtATime, feeds.TenPerSecond):
        feed.pull_many([f"/ok?{number}" for number in range(12)])
    start_cluster(paceline={"PULL_WORKERS": 1})
    wait_for(lambda: turnstile.inside)
    assert QueuedPull.objects.running().count() == 1
    turnstile.opened.set()
    until_the_queue_is_empty()
    assert Write.objects.count() == 37


def test_credentials_that_never_come_make_the_provider_down_with_that_cause(start_cluster, server):
    feeds.Locked.pull("/a")
    start_cluster(paceline={"HANDLER_TIMEOUT": 2})
    wait_for(lambda: ProviderState.objects.down().exists())
    assert "credentials() failed with TimeoutError" in feeds.Locked.provider.state().cause
    assert (QueuedPull.objects.get().tries, server.received) == (0, [])


def test_slots_that_a_slow_handshake_misses_do_not_use_up_a_quota(start_cluster):
    with Server({"/a": "ok"}, tls=True, handshake_delay=0.3) as server:
        feeds.Metered.pull_many(["/a?1", "/a?2", "/a?3"])
        start_cluster(env={"TEST_PROVIDER_URL": server.origin, "TEST_CA_FILE": certificates().ca_file})
        wait_for(lambda: Pull.objects.count() == 3, timeout=50)  # The quota itself renews after 60 s.
    assert (feeds.Metered.statistics().succeeded, paths(server)) == (3, ["/a"] * 3)


@pytest.fixture
def slow_bookings(transactional_db):
    """Make a booking take as long to write as it would on a distant database."""
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_sleep(0.15); RETURN NEW; END';"
            "CREATE TRIGGER dawdle BEFORE UPDATE ON pulling_providerstate FOR EACH ROW EXECUTE FUNCTION dawdle()"
        )
        yield
        cursor.execute("DROP FUNCTION dawdle CASCADE")


@pytest.mark.skipif(connection.vendor != "postgresql", reason="The delay is a PostgreSQL trigger.")
def test_a_claim_that_takes_longer_than_a_slot_lasts_books_further_ahead(slow_bookings, start_cluster, server):
    server.answers["/ok"] = "ok"
    feeds.TenPerSecond.pull("/ok")
    start_cluster()
    until_the_queue_is_empty()
    assert paths(server) == ["/ok"]
