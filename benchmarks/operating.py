"""python -m benchmarks.operating postgresql|mariadb|sqlite [ROWS]

Times each admin page, command and REST route: with 10 rows; with ROWS (a million) each of executions, pulls, sync runs,
rejected records, work units and jobs due tomorrow, a tenth as many schedules, polls and events, and a hundredth as
many instances; and then with a backlog of ROWS jobs that are due now as well.
"""

import statistics
import time
from functools import partial

import structlog
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment

from benchmarks.throwaway import analyze, multiply, site
from tests.operating.commands import run

SECONDS_AFTER = {
    "postgresql": "{} + ({}) * interval '1 s'",
    "mysql": "{} + INTERVAL ({}) SECOND",
    "sqlite": "datetime({}, ({}) || ' seconds')",
}
COMMANDS = (
    "paceline status; paceline check; actions list; actions list --state failing; actions show prices/sync; "
    "actions show SYNC; actions executions; actions executions --status lost; actions executions --status queued; "
    "actions executions prices/sync; actions execution 1; actions run prices/sync; actions cancel prices/sync; "
    "actions disable prices/sync; actions enable prices/sync; pulls feeds; pulls providers; pulls list; "
    "pulls list --state broken; pulls queue; pulls queue --state ready; pulls queue --state delayed; "
    "pulls queue --feed Other; pulls history; "
    "pulls history --status failed; pulls history --feed Recording; pulls history --feed Other --status succeeded; "
    "pulls enable silent; pulls run silent; pulls reschedule --prefix sil --every 60; pulls disable silent; "
    "pulls cancel --queued --feed Light; pulls retry --feed Other; polls list; polls list --status succeeded; "
    "syncs list; syncs list --status completed; syncs list --status still-failed; syncs list --sync DyingIssues; "
    "syncs list --account 7; syncs show 1; syncs rejections 1; "
    "polls show 1; workflows list; workflows list --status failed; workflows list --status paused; "
    "workflows list --class Fragile; workflows list --step nothing; workflows show order-1; "
    "workflows retry --class Listener; workflows events; workflows events --type nothing; workflows trigger nothing"
)


def grow(scene, rows):
    def some(share=1):
        return range(rows, rows + max(rows // share, 1))

    after, key = SECONDS_AFTER[connection.vendor].format, "TRIM(CAST(n AS CHAR(20)))"
    tomorrow = after("due_at", 86_400)
    multiply(scene.report, some(100), name=key)
    multiply(scene.completed, some())
    ended = after("ended_at", f"n / 20.0 - {rows} / 10.0")
    multiply(scene.lost, some(), status="'succeeded'", payload="''", error="''", ended_at=ended)
    multiply(scene.waiting, some(), due_at=tomorrow, wake_at=tomorrow, key="NULL")
    multiply(scene.schedule, some(10), key=key)
    multiply(scene.rejecting, some(), account="TRIM(CAST(n % 100 AS CHAR(20)))", due_at=after("due_at", "n / 20.0"))
    multiply(scene.rejected, some())
    multiply(scene.polled, some(10))
    multiply(scene.paused, some(), key=key, status="CASE WHEN n % 2 = 0 THEN 'paused' ELSE 'completed' END")
    multiply(scene.event, some(10), key=key, channel="n")
    analyze()


def fall_behind(scene, rows):
    due = SECONDS_AFTER[connection.vendor].format("due_at", -7200)
    multiply(scene.waiting, range(rows), state="1", due_at=due, wake_at="NULL", key="NULL")
    analyze()


def calls(scene, client):
    from tests.operating.pages import every_page, url

    big, other = (f"/api/scheduledActions/{instance.pk}" for instance in (scene.report, scene.failing))
    pages = [
        *every_page(rows_of_each=1),
        *(url(scene.report, view) for view in ("", "delete")),
        *(url(type(scene.completed), instance=instance.pk) for instance in (scene.report, scene.failing)),
        *("/monitoring/health", "/monitoring/metrics", "/api/scheduledActions", "/api/scheduledActions/executions/1"),
        *(big, f"{big}/executions", f"{big}/executions?status=lost", f"{other}/executions"),
        *("/api/validateCronExpression?cronExpression=@daily", "/api/validateISO8601Interval?iso8601Interval=PT1H"),
    ]
    posts = [f"{big}/{verb}" for verb in ("disable", "enable", "execute")]
    posts += [f"/api/scheduledActions/executions/{scene.queued.pk}/cancel"]
    return {
        **{page: partial(client.get, page) for page in pages},
        **{f"POST {page}": partial(client.post, page, content_type="application/json") for page in posts},
        f"PATCH {big}": partial(client.patch, big, {}, content_type="application/json"),
        **{line: partial(run, line) for line in COMMANDS.split("; ")},
    }


def buttons(scene, client):
    """These change the scene for good. The last deletes the instance that has all the executions."""
    from tests.operating.pages import ADMINS, url

    verbs = {each.model: each.verbs for each in ADMINS}
    rows = [
        scene.report,
        scene.provider,
        scene.schedule,
        scene.waiting,
        scene.lost,
        scene.poll,
        scene.unforced,
        scene.failed,
        scene.event,
    ]
    pages = [*(url(row, verb.method) for row in rows for verb in verbs[type(row)]), url(scene.report, "delete")]
    return {page: partial(client.post, page, {"sure": "yes", "post": "yes", "every": 600}) for page in pages}


def milliseconds(call, times=3):
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        outcome = call()
        samples.append(time.perf_counter() - began)
        assert getattr(outcome, "status_code", 200) in (200, 201, 302, 503), outcome  # A backlog fails the health view.
        assert not getattr(outcome, "code", 0) or outcome.out, outcome
    return statistics.median(samples) * 1000


def compare(rows):
    from django.contrib.auth.models import User

    from tests.operating import scene as scenes

    scene, client = scenes.build(), Client()
    scenes.beating_cluster(lease=86_400)
    client.force_login(User.objects.create_superuser("operator"))
    timed, columns = calls(scene, client), []
    for fill, size in [(grow, 10), (grow, rows), (fall_behind, rows)]:
        fill(scene, size)
        columns.append([milliseconds(call) for call in timed.values()])
    print(f"{'10 rows':>10}{rows:>12,}{'backlog':>10}  ms, median of 3")
    for few, many, behind, name in sorted(zip(*columns, timed, strict=True), key=lambda row: max(row[:3])):
        print(f"{few:10.0f}{many:12.0f}{behind:10.0f}  {name}")
    for name, press in buttons(scene, client).items():
        print(f"{milliseconds(press, times=1):32.0f}  POST {name}, once")


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())
    with site(__doc__) as rows:
        setup_test_environment()
        compare(rows)
