import pytest


@pytest.fixture(params=["RequestsClient", "CurlClient"])
def each_client(request, monkeypatch):
    monkeypatch.setenv("TEST_CLIENT", f"pulling.clients.{request.param}")
