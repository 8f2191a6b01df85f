from pkgutil import resolve_name

from scheduled_actions import engine


def test_every_exported_name_can_be_imported_and_no_other_is_offered():
    assert sorted(engine.__all__) == sorted(engine._PLACES)
    for name in engine.__all__:
        assert getattr(engine, name) is not None


def test_worker_lost_is_where_stored_retry_rules_look_for_it():
    assert resolve_name("scheduled_actions.engine.errors.WorkerLost") is engine.WorkerLost
