"""Each private part of Django that Paceline uses still does what Paceline expects."""

import pytest
from django.db import connection
from django.db.models.signals import pre_delete
from django.db.transaction import TransactionManagementError, atomic, on_commit, set_rollback

from scheduled_actions.engine.db import django_internals
from scheduled_actions.engine.models import MissingCode

pytestmark = pytest.mark.django_db(transaction=True)


def test_commit_hooks_are_seen_until_their_savepoint_is_rolled_back():
    with atomic():
        with atomic():
            on_commit(list)
            assert django_internals.has_commit_hooks(connection)
            assert django_internals.is_recent_commit_hook(connection, list)
            assert not django_internals.is_recent_commit_hook(connection, dict)
            set_rollback(True)
        assert not django_internals.has_commit_hooks(connection)


def test_only_the_outermost_block_commits():
    assert not django_internals.commits_on_leaving_block(connection)
    with atomic():
        assert django_internals.commits_on_leaving_block(connection)
        with atomic(savepoint=False):
            assert not django_internals.commits_on_leaving_block(connection)


def test_a_query_for_the_driver_gets_a_connection_but_not_a_broken_transaction():
    connection.close()
    django_internals.prepare_for_driver(connection)
    assert connection.connection is not None
    with atomic():
        set_rollback(True)
        with pytest.raises(TransactionManagementError):
            django_internals.prepare_for_driver(connection)


def test_a_delete_is_one_statement_even_with_a_receiver(django_assert_num_queries, request):
    def receiver(**_):
        raise AssertionError

    MissingCode.objects.bulk_create(MissingCode(cluster=number) for number in range(3))
    pre_delete.connect(receiver)
    request.addfinalizer(lambda: pre_delete.disconnect(receiver))
    with django_assert_num_queries(1):
        assert django_internals.delete_without_signals(MissingCode.objects.filter(cluster__gt=0)) == 2


def test_an_alias_is_known_only_if_it_was_given():
    assert django_internals.alias_given_to(MissingCode.objects.all()) is None
    assert django_internals.alias_given_to(MissingCode.objects.using("other")) == "other"


def test_a_querys_sql_can_be_run_by_a_cursor():
    MissingCode.objects.create(cluster=1, code="a")
    with connection.cursor() as cursor:
        cursor.execute(*django_internals.sql_of(MissingCode.objects.filter(code="a").values("cluster")))
        assert list(cursor.fetchall()) == [(1,)]
    assert django_internals.sql_of(MissingCode.objects.filter(code__in=[])) is None
