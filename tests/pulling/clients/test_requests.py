"""What patches requests or `http.client` sees the default client's requests, and records none of their secrets."""

import gzip
import http.client
import json
import subprocess
import sys

import responses
from requests.adapters import HTTPAdapter

from pulling import errors
from pulling.clients import RequestsClient
from pulling.clients.conformance.harness import PATIENCE, Harness
from pulling.clients.conformance.servers import Raw

# Sentry patches the standard library for good, so it gets a process of its own.
WITH_SENTRY = """
import logging, sys
import sentry_sdk
from pulling.clients import RequestsClient
from pulling.clients.conformance.harness import Driver
from pulling.clients.conformance.security import secretive_fetch

class Printing(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        with logging.root.handlers[0].lock:  # Other threads print and log too.
            for item in envelope.items:
                print(item.get_bytes().decode())

class Traced(RequestsClient):
    def send(self, hop):
        with sentry_sdk.start_span(name="pull"):
            try:
                return super().send(hop)
            finally:
                sentry_sdk.capture_message("sent")

logging.basicConfig(level=logging.DEBUG, stream=sys.stdout)
sentry_sdk.init("http://key@localhost/1", transport=Printing, traces_sample_rate=1.0)
Driver(Traced).run(secretive_fetch(sys.argv[1]))
sentry_sdk.flush()
"""


class TestTheDefaultClient(Harness):
    client_class = RequestsClient

    def test_a_wrapper_of_the_adapter_sees_and_may_change_the_request_and_may_read_the_response(self, monkeypatch):
        seen, send = [], HTTPAdapter.send

        def wrapper(adapter, request, **options):
            request.headers["X-Traced"] = "yes"
            response = send(adapter, request, **options)
            seen.append((request.method, request.url, response.status_code, response.headers["etag"], response.text))
            return response

        monkeypatch.setattr(HTTPAdapter, "send", wrapper)
        server, driver = self.serve({"/a": (201, "made", {"ETag": "v1"})}), self.driver()
        for _ in range(2):
            assert driver.response(server.url("/a?b=c"), "POST", body=b"x").text == "made"
        assert seen == [("POST", server.url("/a?b=c"), 201, "v1", "made")] * 2
        assert (server.received[0].headers["x-traced"], server.connections) == ("yes", 1)

    def test_a_wrapper_of_http_client_sees_the_exchange(self, monkeypatch):
        seen, getresponse = [], http.client.HTTPConnection.getresponse

        def wrapper(connection):
            response = getresponse(connection)
            seen.append((connection.host, response.status, response.getheader("ETag")))
            return response

        monkeypatch.setattr(http.client.HTTPConnection, "getresponse", wrapper)
        self.driver().response(self.serve({"/": (200, "ok", {"ETag": "v1"})}).url())
        assert seen == [("127.0.0.1", 200, "v1")]

    def test_the_responses_package_can_answer_in_place_of_the_network(self):
        server = self.serve()
        with responses.RequestsMock() as mock:
            mock.get(server.url("/a"), body=gzip.compress(b"mocked"), headers={"Content-Encoding": "gzip"})
            assert self.driver().response(server.url("/a")).text == "mocked"
        assert server.connections == 0

    def test_sentry_records_each_request_and_none_of_its_secrets(self):
        server = self.serve({"/SECRET": (302, "", {"Location": "/next/SECRET?key=SECRET"}), "/next/SECRET": "ok"})
        result = subprocess.run(
            [sys.executable, "-c", WITH_SENTRY, server.origin], capture_output=True, text=True, timeout=PATIENCE * 2
        )
        assert result.returncode == 0, result.stderr
        assert [request.params["key"] for request in server.received] == ["SECRET"] * 2
        items = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        crumbs = [crumb for item in items for crumb in item.get("breadcrumbs", {}).get("values", ())]
        spans = [span["name"] for item in items for span in item.get("items", ()) if "name" in span]
        urls = {crumb["data"]["url.full"] for crumb in crumbs if crumb["type"] == "http"}
        assert urls == {server.url("/")}
        assert {f"GET {url}" for url in urls} <= set(spans)
        assert "SECRET" not in result.stdout + result.stderr
        assert "bWU6U0VDUkVU" not in result.stdout  # The URL's user and password, as Basic authentication.

    def test_more_headers_than_http_client_takes_are_an_error(self):
        raw = b"HTTP/1.1 200 OK\r\n" + b"X: y\r\n" * 150 + b"Content-Length: 0\r\n\r\n"
        assert isinstance(self.driver().error(self.serve({"/": Raw(raw)}).url()), errors.MalformedResponse)
