"""Stop, migrate, start: the released code stores work, and the present code finishes it."""

import threading
from collections import Counter

import pytest

from tests.support.cluster import wait_for

WAITING, READY, RUNNING, HELD = range(4)  # A job's states, as the release stores them.
INTERNAL_JOBS = {
    "pulling.running.freshness.announce",
    "scheduled_actions.history.delete_history",
    "scheduled_actions.running.health.send_mail",
    "workflows.running.awaited.abandon_when_free",
    "workflows.running.notices.send",
}
TABLES = {
    "scheduled_actions": ["actioninstance", "cluster", "execution", "trigger"],
    "pulling": ["feedstate", "pollstate", "providerstate", "pull", "scheduledpull", "tally", "validator"],
    "workflows": ["eventid", "queuedevent", "timelineentry", "wait", "workunit"],
}
WRITTEN_BEFORE = Counter(
    [
        *["done action", "done pull", "done poll", "done step", "announced step"],
        *["declared action", "interval action"],
        *["conditional pull", "scheduled pull", "stale pull", *["metered pull"] * 2, *["deleted action"] * 3],
    ]
)
WRITTEN_AFTER = Counter(
    [
        *[
            f"{state} {kind}"
            for state in ("waiting", "ready", "retrying", "running")
            for kind in ("action", "pull", "poll", "step")
        ],
        *["held action", "once action", "interval action", "cron action", "declared action"],
        *["listener of a lost action", "ready mail", "retrying mail", "running mail"],
        *["failed pull", "scheduled pull", "throttled pull", "metered pull"],
        *["waiting polled request", "running polled request"],
        *["failed step", "paused unit", "unit with a queued event", "unit with an unmatched event"],
        *["failed call", "running call", "waiting awaited poll"],
        *["step after failed call", "step after running call", "step after waiting awaited poll"],
        *["signal that Stale is stale", "signal that announced step completed"],
    ]
)
OF_AN_ACCOUNT = [
    "account pull",
    "delayed account pull",
    "account schedule",
    "supplied account schedule",
    "account poll",
]
LEFT_QUEUED = ["disabled pull", "metered pull", "metered pull"]


class Supplier:
    """Answers every request. Until it has `recovered`, the first word of the path says how it fails."""

    def __init__(self, folder):
        self.folder = folder
        self.recovered = threading.Event()

    def __call__(self, request):
        name = request.path[1:].replace("-", " ")
        if request.headers.get("If-None-Match") == '"1"':
            return 304
        if not self.recovered.is_set():
            match name.split()[0]:
                case "running":
                    (self.folder / name).touch()
                    self.recovered.wait()
                case "retrying":
                    return 500
                case "failed":
                    return 404
                case "throttled":
                    return 429, "", {"Retry-After": 1800}
        return 200, {"ready": self.recovered.is_set()}, {"ETag": '"1"'}


@pytest.fixture
def supplier(server, tmp_path):
    supplier = Supplier(tmp_path)
    names = [*WRITTEN_BEFORE, *WRITTEN_AFTER, *LEFT_QUEUED, "running post"]
    names += ["new pull", "new post", "new scheduled pull", "new polled request", *OF_AN_ACCOUNT]
    server.answers.update({"/" + name.replace(" ", "-"): supplier for name in names})
    yield supplier
    supplier.recovered.set()


def test_all_that_the_release_stored_finishes_after_an_upgrade(shop, supplier, server):
    shop.released.env["SHOP_AN_HOUR_AGO"] = "yes"
    shop.released.manage("migrate", "--run-syncdb")
    shop.released.start_cluster()
    shop.released.call("released", "work_beside_a_cluster")
    shop.released.kill_clusters()
    shop.released.call("released", "work_with_no_cluster")
    assert_every_kind_is_stored(shop)
    sent_before = len(server.received)
    supplier.recovered.set()

    shop.present.manage("migrate")
    shop.present.call("present", "carry_on")
    shop.present.start_cluster()
    shop.wait_until_done(WRITTEN_AFTER, shop.present, jobs_left=len(LEFT_QUEUED))
    report = shop.present.call("present", "report")

    assert shop.writes(shop.released) == WRITTEN_BEFORE
    assert shop.writes(shop.present) == WRITTEN_AFTER
    assert_each_request_was_sent_once(server.received[sent_before:])
    assert_history_is_whole(report)
    owned = "instance_id IS NULL OR instance_id IN (SELECT id FROM scheduled_actions_actioninstance)"
    assert shop.select(f"id FROM scheduled_actions_execution WHERE NOT ({owned})") == []
    assert "deleted action" not in report["results"]


def assert_every_kind_is_stored(shop):
    jobs = shop.select("lane, state, tries, code, payload FROM scheduled_actions_job")
    for lane in ("actions", "pulls", "polls", "workflows", "chores"):
        states = {(state, tries > 0) for each, state, tries, *_ in jobs if each == lane}
        assert states >= {(READY, False), (RUNNING, False), (WAITING, True)}, lane
        assert (WAITING, False) in states or lane in ("workflows", "chores"), lane  # Theirs wait only for a retry.
    assert [lane for lane, state, *_ in jobs if state == HELD] == ["actions"]  # No other lane holds jobs.
    assert {code for lane, _, _, code, _ in jobs if lane == "chores"} == INTERNAL_JOBS
    assert any(code == "workflows.mail" for *_, code, _ in jobs)
    assert any("scheduled_actions.engine.errors.WorkerLost" in payload for *_, payload in jobs)
    for app, tables in TABLES.items():
        for table in tables:
            assert shop.select(f"id FROM {app}_{table}"), table
    statuses = {status for (status,) in shop.select("status FROM workflows_workunit")}
    assert statuses == {"running", "paused", "failed", "completed", "cancelled"}
    assert shop.writes(shop.released) == WRITTEN_BEFORE


def assert_each_request_was_sent_once(requests):
    """So the twins shared a request, the quota had room for one more, and the POST was not repeated."""
    names = [name for name in WRITTEN_AFTER if name.endswith((" pull", " request"))] + ["conditional pull"]
    assert sorted(request.path[1:].replace("-", " ") for request in requests) == sorted(names)
    assert {request.headers.get("X-Api-Key") for request in requests} == {"secret"}
    assert [request.path for request in requests if request.headers.get("If-None-Match")] == ["/conditional-pull"]


def assert_history_is_whole(report):
    executions = report["executions"]
    assert executions["done action"] == [["completed", 1]]
    assert executions["failed action 1"] == [["failed", 1]]
    assert executions["retrying action"] == executions["running action"] == [["completed", 2]]
    assert executions["running action with no retry"] == [["lost", 1]]
    assert executions["running action to replace"] == [["cancelled", 1], ["completed", 1]]
    assert executions["disabled action"] == []
    assert "done action" in report["results"]
    assert "working" in report["execution logs"][0]
    assert "RuntimeError: failed action 1 broke" in report["execution errors"]

    assert ["done-pull", "succeeded", 200] in report["pulls"]
    unsuccessful = sorted(pull for pull in report["pulls"] if pull[1] != "succeeded")
    assert unsuccessful == [["failed-pull", "failed", 404], ["running-post", "failed", None]]
    assert report["queued pulls"] == LEFT_QUEUED
    assert report["schedules"] == ["prices"]
    assert report["conditional"] == [2, 1]
    assert report["polls"] == ["cancelled"] + ["succeeded"] * 8

    assert {key: status for key, status in report["units"].items() if status != "completed"} == {
        "abandoned poll": "cancelled"
    }
    assert report["amounts"] == {
        "paused unit": "1.10",
        "unit with a queued event": "2.10",
        "unit with an unmatched event": "3.10",
    }
    assert report["timelines"]["paused unit"] == ["paused", "completed"]
    assert report["timelines"]["failed step"] == ["failed", "retried", "completed"]
    assert report["queued events"] == 0


def test_a_released_cluster_that_is_left_running_after_migrate_does_no_harm(shop, supplier, server):
    """It may do the new work, leave it, or stop. It may not lose, fail or repeat any, or send it in another way."""
    written = Counter(
        [
            *["new action", "new mail", "new pull", "new post", "new scheduled pull", *["metered pull"] * 3],
            *["new polled request", "new poll", "step after new poll", "new call", "step after new call"],
            *["declared action", "new payment", "new step", "signal that new step completed"],
            *OF_AN_ACCOUNT,
        ]
    )

    def heartbeats():
        return shop.select("beat_at FROM scheduled_actions_cluster")

    def has_had_its_chance():
        """It has been alone with the work for two heartbeats, or has shown that it cannot go on."""
        seen.update(heartbeats())
        return len(seen) > 2 or left_running.poll() is not None or shop.released.cluster_errors()

    seen = set()
    supplier.recovered.set()
    shop.released.manage("migrate", "--run-syncdb")
    left_running = shop.released.start_cluster()
    wait_for(heartbeats)
    shop.present.manage("migrate")
    shop.present.call("present", "ask_for_new_work")
    wait_for(has_had_its_chance)
    shop.present.start_cluster()
    wait_for(lambda: shop.hasten_schedules() or not Counter(OF_AN_ACCOUNT) - shop.writes(shop.present))
    shop.wait_until_done(written, shop.released, shop.present, jobs_left=2)
    report = shop.present.call("present", "report")

    assert shop.writes(shop.released, shop.present) == written
    plain = ["new pull", "new post", "new scheduled pull", "new polled request", *["metered pull"] * 3]
    sent = [(request.path[1:].replace("-", " "), request.headers.get("X-Api-Key")) for request in server.received]
    assert sorted(sent) == sorted(
        [(name, "secret") for name in plain] + [(name, "secret of 7") for name in OF_AN_ACCOUNT]
    )
    assert report["executions"]["new"] == [["completed", 1]]
    assert report["executions"]["broken"] == [["failed", 1]]
    assert {status for _, status, _ in report["pulls"]} == set(report["polls"]) == {"succeeded"}
    assert set(report["units"].values()) == {"completed"}
    assert report["queued pulls"] == ["metered pull"] * 2
