from contextlib import ExitStack

import pytest

from pulling.clients import CurlClient, RequestsClient
from pulling.clients.conformance.harness import Driver
from pulling.clients.conformance.servers import Server


@pytest.fixture(params=[RequestsClient, CurlClient])
def client_class(request):
    return request.param


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *answers, **options: stack.enter_context(Server(*answers, **options))


@pytest.fixture
def drive():
    with ExitStack() as stack:

        def drive(client_class=RequestsClient, **options):
            driver = Driver(client_class, **options)
            stack.callback(driver.line.close)
            return driver

        yield drive
