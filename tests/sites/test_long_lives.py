"""Sites that have run for months."""

from django.apps import apps
from django.db import connection

from pulling import Poll
from pulling.models import PollState, Pull, Tally
from scheduled_actions import IntervalTrigger
from scheduled_actions.engine.jobs import pruning
from scheduled_actions.models import ActionInstance, Execution, Trigger
from tests.site import feeds
from tests.site.actions import quiet
from tests.sites.work import assert_it_all_works
from tests.support.cluster import wait_for, wait_for_status

NEARLY_32_BITS = 2**31 - 2
RESTART = {
    "postgresql": ["SELECT setval(pg_get_serial_sequence('{table}', 'id'), {start})"],
    "mysql": ["ALTER TABLE {table} AUTO_INCREMENT = {start}"],
    "sqlite": [
        "DELETE FROM sqlite_sequence WHERE name = '{table}'",
        "INSERT INTO sqlite_sequence VALUES ('{table}', {start})",
    ],
}


def test_sequences_and_counters_go_past_32_bits(start_cluster, server):
    for model in apps.get_models():
        ours = model._meta.app_label in ("scheduled_actions", "pulling", "workflows")
        for statement in RESTART[connection.vendor] if ours and model._meta.auto_field else ():
            connection.cursor().execute(statement.format(table=model._meta.db_table, start=NEARLY_32_BITS))
    Tally.objects.create(feed=feeds.Light.dotted_path, succeeded=NEARLY_32_BITS)
    poll = Poll(feeds.look, name="old", ready_at=3).until_true(feeds.is_ready).static_delay(0.01).execute()
    PollState.objects.update(iteration=NEARLY_32_BITS)

    assert_it_all_works(start_cluster, server)

    instance = ActionInstance.objects.register(name="old", action=quiet, trigger=IntervalTrigger(0.05))
    Trigger.objects.filter(instance=instance).update(fired=NEARLY_32_BITS, missed=NEARLY_32_BITS)
    wait_for(Trigger.objects.filter(fired__gt=2**31).exists)
    pruning.prune()
    assert wait_for_status(poll, "succeeded").iteration > 2**31
    assert feeds.Light.statistics().succeeded == NEARLY_32_BITS + 21
    assert min(Execution.objects.latest().pk, Pull.objects.latest().pk, Pull.objects.latest().job_id) > 2**31
