"""Marks each test by where it lies and what it uses, so that a new or moved one needs no listing."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
SLOW = ("oauth", "docs", "sites", "testproject", "upgrade", "pulling/transport/test_memory.py")
DESCRIPTIONS = {
    "slow": "starts clusters, sites or other servers, or fills memory; `make test` leaves it to `make suite`",
    "database": "uses the database that DATABASE_URL names",
    "operating": "is of the admin, the commands or the API, which have no code of their own for any database",
}


def pytest_configure(config):
    for name, description in DESCRIPTIONS.items():
        config.addinivalue_line("markers", f"{name}: {description}")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    for test in items:
        fixtures = set(test.fixturenames)
        applies = {
            "slow": "start_cluster" in fixtures or any(test.path.is_relative_to(TESTS / place) for place in SLOW),
            "database": test.get_closest_marker("django_db") or fixtures & {"db", "transactional_db", "empty_database"},
            "operating": test.path.is_relative_to(TESTS / "operating"),
        }
        for name in filter(applies.get, applies):
            test.add_marker(name)
