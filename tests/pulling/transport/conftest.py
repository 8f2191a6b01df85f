import json
import subprocess
import sys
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
            stack.callback(driver.transport.close)
            return driver

        yield drive


@pytest.fixture
def pull_in_child(client_class):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the limits and reports the memory")

    def pull_in_child(url, count, **options):
        arguments = json.dumps({"client": client_class.__name__, "url": url, "count": count, **options})
        command = [sys.executable, "-m", "tests.pulling.transport.child", arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    return pull_in_child
