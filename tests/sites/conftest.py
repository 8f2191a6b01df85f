import os
from contextlib import ExitStack

import pytest
from django.db import connection, connections

from tests.support.proxy import Proxy


@pytest.fixture
def switch_database(transactional_db):
    """Give a function that lays options over the test's own connection, and so over its clusters', until the end."""
    original = connection.settings_dict.copy()

    def switch(**options):
        connection.close()
        connection.settings_dict.update(options)
        for cached in ("timezone", "timezone_name"):
            vars(connections["default"]).pop(cached, None)
        vars(connection.features).pop("uses_server_side_binding", None)

    yield switch
    switch(**original)


@pytest.fixture
def servers():
    """An exit stack. Name it before `start_cluster`, so that its servers outlive the clusters."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def proxy(servers):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has no network to break.")
    return servers.enter_context(Proxy(os.environ["DATABASE_URL"]))
