"""No request fails because the process is short of descriptors, threads or address space."""

import errno
import threading
import time

import pytest

from pulling import errors
from pulling.clients import Client
from pulling.clients.conformance.harness import PATIENCE
from pulling.transport import Fetch, threads

FEW_DESCRIPTORS = {"RLIMIT_NOFILE": 128}


def slowly(request):
    time.sleep(0.2)
    return "ok"


def test_requests_beyond_the_descriptors_wait(serve, pull_in_child):
    result = pull_in_child(serve({"/": slowly}).url(), 300, limits=FEW_DESCRIPTORS, heed_most_requests=False)
    assert result["outcomes"] == {"2": 300}


@pytest.mark.parametrize("spare", range(1, 6))
def test_with_hardly_a_descriptor_left_a_new_client_works_or_names_the_shortage(serve, pull_in_child, spare):
    result = pull_in_child(serve({"/": "ok"}).url(), 1, limits=FEW_DESCRIPTORS, spare=spare)
    assert result["outcomes"] in ({"2": 1}, {"OutOfResources": 1})


def test_idle_connections_give_way_to_other_providers(serve, pull_in_child):
    server = serve({"/": slowly})
    result = pull_in_child(server.url(), 256, transports=4, limits=FEW_DESCRIPTORS)
    assert (result["outcomes"], result["most_requests"]) == ({"2": 256}, 64)
    assert server.connections > 128


def test_hundreds_of_requests_are_in_flight_in_a_small_address_space(serve, pull_in_child):
    everybody = threading.Barrier(300, timeout=PATIENCE)
    server = serve({"/": lambda request: (everybody.wait(), "ok")[1]})
    result = pull_in_child(server.url(), 300, limits={"RLIMIT_AS": 2 * 10**9})
    assert result["outcomes"] == {"2": 300}
    assert result["most_requests"] < 1000


def test_with_no_thread_to_be_had_a_fetch_comes_back_unsent(serve, drive, client_class, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    server, driver = serve({"/": "ok"}), drive(client_class)
    with monkeypatch.context() as patch:
        patch.setattr(threads, "_idle", {})
        patch.setattr(threads, "_start", refuse)
        error = driver.error(server.url(), "POST")
    assert (type(error), error.sent) == (errors.OutOfResources, False)
    assert driver.response(server.url()).text == "ok"


@pytest.mark.parametrize("shortage", [OSError(errno.EMFILE, "too many"), MemoryError()])
def test_a_shortage_in_any_client_is_named_as_such(drive, shortage):
    class Starved(Client):
        def send(self, hop):
            raise shortage

    error = drive(Starved).error("http://provider.test/")
    assert (type(error), error.sent) == (errors.OutOfResources, False)


def test_a_post_that_was_redirected_waits_out_a_shortage_rather_than_start_afresh(drive):
    script = [(303, {"Location": "/next"}), OSError(errno.EMFILE, "too many"), (200, {})]

    class Scripted(Client):
        def send(self, hop):
            if isinstance(step := script.pop(0), OSError):
                raise step
            hop.ready()
            return step

    drive(Scripted).run(fetch := Fetch("POST", "http://provider.test/"))
    assert (fetch.response.url, script) == ("http://provider.test/next", [])
