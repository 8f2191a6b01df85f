import socket
import threading

from pulling import errors
from pulling.clients import RequestsClient
from pulling.clients.conformance.harness import PATIENCE, Harness


class TestTheDefaultClient(Harness):
    client_class = RequestsClient

    def test_a_name_lookup_that_hangs_ends_at_the_deadline(self, monkeypatch):
        over = threading.Event()
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait(2 * PATIENCE) and [])
        error = self.driver().error(self.serve().url(), timeout=0.2)
        over.set()
        assert (type(error), error.sent) == (errors.TimedOut, False)

    def test_an_unknown_name_is_named_as_the_cause(self, monkeypatch):
        def unknown(*_):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")

        monkeypatch.setattr(socket, "getaddrinfo", unknown)
        assert "could not be resolved" in str(self.driver().error(self.serve().url()))

    def test_a_socks_proxy_is_refused_rather_than_bypassed(self, monkeypatch):
        server = self.serve()
        monkeypatch.setenv("all_proxy", server.origin.replace("http", "socks5"))
        assert (type(self.driver().error(server.url())), server.connections) == (errors.Unsendable, 0)
