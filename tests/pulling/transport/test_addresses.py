"""Every server here is on the loopback interface. One of its addresses is made to count as public."""

import socket
import sys
import threading

import pytest

from pulling import errors
from pulling.clients import CurlClient, RequestsClient
from pulling.clients.conformance.harness import PATIENCE
from pulling.models import Pull
from pulling.testing import respond
from pulling.transport import Fetch, addresses, is_private_url
from scheduled_actions.testing import drain
from tests.site.feeds import Anywhere

PUBLIC, PRIVATE = "127.0.0.1", "127.0.0.2"


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
        *("100.100.100.200", "192.0.0.192", "168.63.129.16", "224.0.0.1", "255.255.255.255", "198.18.0.1"),
        *("::1", "::", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1"),
        *("64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"),
    ],
)
def test_what_is_not_public(address):
    assert not addresses.is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_what_is_public(address):
    assert addresses.is_public(address)


@pytest.fixture
def names(monkeypatch):
    """Stand in for DNS, with a dict of names and their addresses."""
    names, real = {}, socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        found = names.get(host, [host])
        found = found() if callable(found) else found
        return [each for one in found for each in real(one, port, family, type, proto, socket.AI_NUMERICHOST)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


def test_a_url_is_private_however_its_host_is_spelt(names):
    names |= {"in.test": ["8.8.8.8", "10.0.0.1"], "out.test": ["8.8.8.8"]}
    for host in ("127.1", "2130706433", "0x7f.1", "[::1]", "LOCALHOST.", "a.localhost", "in.test", "out.test@10.0.0.1"):
        assert is_private_url(f"https://{host}:8443/api"), host
    for host in ("8.8.8.8", "out.test", "unknown.test"):
        assert not is_private_url(f"https://{host}/"), host


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("public_only", "url", "sends", "status"),
    [
        (False, "http://a.test/away", 1, "failed"),
        (False, "http://localhost/away", 2, "succeeded"),
        (True, "http://localhost/away", 0, "failed"),
        (True, "http://a.test/in", 1, "succeeded"),
    ],
)
def test_drain_goes_by_the_url(monkeypatch, public_only, url, sends, status):
    monkeypatch.setattr(Anywhere, "public_only", public_only)
    Anywhere.pull(url)
    with respond({"/away": (302, "", {"Location": f"http://{PRIVATE}/in"}), "/in": "ok"}) as sent:
        drain()
    pull = Pull.objects.get()
    assert (len(sent), pull.status, "not public" in pull.error) == (sends, status, status == "failed")


class OwnClient(RequestsClient):
    def checks_address(self, hop):
        return False


def redirect(url):
    return {"/": (302, "", {"Location": url})}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address")
class TestOnRealSockets:
    @pytest.fixture(autouse=True)
    def _seam(self, monkeypatch):
        monkeypatch.setattr(addresses, "is_public", lambda address: address == PUBLIC)
        for name in ("http", "https", "all", "no"):
            monkeypatch.delenv(f"{name}_proxy", raising=False)
            monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)

    @pytest.fixture(params=[RequestsClient, CurlClient, OwnClient])
    def driver(self, request, drive):
        return drive(request.param)

    def run(self, driver, url, public_only=False):
        fetch = Fetch("GET", url)
        fetch.public_only = public_only
        driver.run(fetch)
        return fetch.response.text if fetch.response else type(fetch.error)

    def test_a_public_server_cannot_redirect_to_a_private_one(self, driver, serve):
        inside = serve({"/": "in"}, host=PRIVATE)
        outside = serve(redirect(inside.url()))
        error = driver.error(outside.url())
        assert (type(error), error.retryable, error.sent) == (errors.PrivateAddress, False, True)
        assert self.run(driver, serve(redirect(outside.url()), host=PRIVATE).url()) is errors.PrivateAddress
        assert inside.connections == 0

    def test_other_redirects_are_followed(self, driver, serve):
        for first, second in ((PUBLIC, PUBLIC), (PRIVATE, PUBLIC), (PRIVATE, PRIVATE)):
            target = serve({"/": "ok"}, host=second)
            assert self.run(driver, serve(redirect(target.url()), host=first).url()) == "ok"

    def test_public_only_holds_from_the_first_request_and_on_a_kept_connection(self, driver, serve):
        inside = serve({"/": "in"}, host=PRIVATE)
        assert (self.run(driver, inside.url(), True), inside.connections) == (errors.PrivateAddress, 0)
        assert self.run(driver, inside.url()) == "in"
        assert (self.run(driver, inside.url(), True), len(inside.received)) == (errors.PrivateAddress, 1)
        assert self.run(driver, serve({"/": "ok"}, tls=True).url(), True) == "ok"

    def test_a_name_cannot_change_between_being_judged_and_being_used(self, drive, serve, names):
        server, answers = serve({"/": "ok"}), iter([[PRIVATE, PUBLIC], [PRIVATE]])
        names["a.test"] = lambda: next(answers)
        assert self.run(drive(), server.url().replace(PUBLIC, "a.test"), True) == "ok"

    def test_a_certificate_is_still_checked_against_the_name(self, drive, serve, names):
        names["a.test"] = [PUBLIC]
        assert self.run(drive(), serve(tls=True).url().replace(PUBLIC, "a.test"), True) is errors.TLSFailed

    @pytest.mark.parametrize(
        ("first", "second", "public_only", "result"),
        [
            ("out", "in", False, errors.PrivateAddress),
            ("unknown", "in", False, errors.PrivateAddress),
            ("in", "out", True, errors.PrivateAddress),
            ("out", "unknown", False, errors.ConnectionFailed),
            ("unknown", "out", True, errors.ConnectionFailed),
            ("out", "out", True, "ok"),
            ("in", "in", False, "ok"),
            ("unknown", "unknown", False, "ok"),
        ],
    )
    def test_through_a_proxy_names_are_judged(
        self, client_class, drive, serve, names, monkeypatch, first, second, public_only, result
    ):
        names |= {"out.test": [PUBLIC], "in.test": [PRIVATE]}
        proxy = serve({**redirect(f"http://{second}.test:81/end"), "/end": "ok"}, host=PRIVATE)
        monkeypatch.setenv("http_proxy", proxy.origin)
        assert self.run(drive(client_class), f"http://{first}.test/", public_only) == result
        assert any(request.path == "/end" for request in proxy.received) == (result == "ok")

    def test_a_look_up_that_hangs_holds_up_no_other_request(self, client_class, drive, serve, names, monkeypatch):
        over, driver = threading.Event(), drive(client_class)
        names["slow.test"] = lambda: over.wait(PATIENCE) and [PUBLIC]
        monkeypatch.setenv("http_proxy", serve({"/": "ok"}).origin)
        patient, hasty = Fetch("GET", "http://slow.test/"), Fetch("GET", "http://slow.test/", timeout=0.1)
        patient.public_only = hasty.public_only = True
        driver.transport.submit([patient, hasty])
        assert self.run(driver, "http://other.test/") == "ok"
        driver.wait_for(hasty)
        over.set()
        driver.wait_for(patient)
        assert (type(hasty.error), patient.response.text) == (errors.TimedOut, "ok")
