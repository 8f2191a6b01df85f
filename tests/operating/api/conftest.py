import pytest

from tests.operating.api.calling import send


@pytest.fixture
def api(admin_client):
    return lambda *args: send(admin_client, *args)
