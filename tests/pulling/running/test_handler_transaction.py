import pytest
from django.db import connection, transaction

from pulling.running.handler_transaction import HandlerTransaction
from tests.site.models import Write
from tests.support.vendors import on_postgresql

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def block():
    yield (block := HandlerTransaction())
    block.close()
    assert (connection.in_atomic_block, connection.execute_wrappers) == (False, [])


def names():
    return list(Write.objects.values_list("name", flat=True))


def test_each_handler_commits_or_is_rolled_back_by_itself(block):
    def handle(name):
        with block:
            Write.objects.create(name=name)
            assert not block.ends_unused()
            if name == "bad":
                raise KeyError

    handle("first")
    with pytest.raises(KeyError):
        handle("bad")
    handle("last")
    assert (block.is_open, names()) == (False, ["first", "last"])


def test_a_handler_that_makes_no_query_has_not_used_it(block):
    with block:
        assert connection.in_atomic_block
        assert block.ends_unused()


def test_a_commit_hook_counts_as_use_and_runs_when_its_handler_ends(block):
    ran = []
    with block:
        transaction.on_commit(lambda: ran.append(True))
        assert (block.ends_unused(), block.commit_by_last_statement(), ran) == (False, False, [])
    assert ran == [True]


def test_inside_another_transaction_it_never_commits(block):
    with transaction.atomic():
        with block:
            Write.objects.create(name="undone")
            assert not block.commit_by_last_statement()
        transaction.set_rollback(True)
    assert names() == []


@on_postgresql
def test_it_stays_open_across_handlers_that_make_no_query_and_sends_nothing(block):
    for _ in range(2):
        with block:
            assert block.ends_unused()
        assert (block.is_open, connection.connection.info.transaction_status) == (True, 0)


@on_postgresql
def test_a_query_through_the_drivers_own_cursor_counts_as_use(block):
    with block:
        connection.connection.cursor().execute("SELECT 1")
        assert not block.ends_unused()


@on_postgresql
def test_after_a_chained_commit_a_failure_undoes_only_the_next_handler(block):
    with block:
        Write.objects.create(name="kept")
        assert block.commit_by_last_statement()
        connection.cursor().execute("COMMIT AND CHAIN")
    assert block.is_open

    def handle():
        with block:
            Write.objects.create(name="undone")
            raise KeyError

    with pytest.raises(KeyError):
        handle()
    assert names() == ["kept"]


@on_postgresql
def test_no_transaction_is_left_on_the_server_while_the_thread_waits(block):
    with block:
        Write.objects.create(name="kept")
        assert block.commit_by_last_statement()
        connection.cursor().execute("COMMIT AND CHAIN")
    block.close_on_server()
    assert connection.connection.info.transaction_status == 0
