"""Servers are verified, and secrets stay where they belong."""

import logging
import traceback
from pathlib import Path
from typing import Any

import pytest

from pulling import errors
from pulling.clients.conformance.harness import Harness
from pulling.clients.conformance.servers import Raw, certificates
from pulling.credentials import Credentials, bind
from pulling.transport import Fetch


def secretive_fetch(origin: str) -> Fetch:
    url = origin.replace("//", "//me:SECRET@") + "/SECRET?own=SECRET"
    fetch = Fetch("GET", url, {"X-Own": "SECRET", "Accept": "text/csv"})
    fetch.credentials = bind(Credentials(headers={"X-Key": "SECRET"}, params={"key": "SECRET"}), origin)
    return fetch


class Security(Harness):
    def test_an_untrusted_certificate_is_refused(self) -> None:
        server = self.serve(tls=True)
        error = self.driver(verify=True).error(server.url())
        assert (type(error), error.sent, server.received) == (errors.TLSFailed, False, [])

    def test_a_certificate_for_another_host_is_refused(self) -> None:
        url = self.serve(tls=True).url().replace("127.0.0.1", "localhost")
        assert isinstance(self.driver().error(url), errors.TLSFailed)

    def test_verification_can_be_turned_off(self) -> None:
        url = self.serve({"/": "ok"}, tls=True).url().replace("127.0.0.1", "localhost")
        assert self.driver(verify=False).response(url).text == "ok"

    @pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
    def test_the_environment_may_name_the_authority(self, variable: str, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        monkeypatch.setenv(variable, certificates().ca_file)
        assert self.driver(verify=True).response(self.serve({"/": "ok"}, tls=True).url()).text == "ok"

    def test_a_client_certificate_is_presented(self) -> None:
        server, file = self.serve({"/": "ok"}, tls=True, client_certificate=True), certificates().client_file
        assert self.driver(cert=file).response(server.url()).text == "ok"
        assert self.driver(cert=(Path(file), Path(file))).response(server.url()).text == "ok"
        assert self.driver().error(server.url()).retryable

    @pytest.mark.parametrize("option", ["verify", "cert"])
    @pytest.mark.parametrize("name", ["missing.pem", "nonsense.pem"])
    def test_an_unusable_certificate_file_is_named_as_the_cause(self, option: str, name: str, tmp_path: Path) -> None:
        (tmp_path / "nonsense.pem").write_text("nonsense")
        error = self.driver(**{option: str(tmp_path / name)}).error(self.serve(tls=True).url())
        assert (type(error), error.retryable, error.sent) == (errors.Unsendable, False, False)

    def test_no_secret_follows_a_redirect_to_another_origin(self) -> None:
        other = self.serve({"/": "ok"})
        server = self.serve({"/SECRET": (302, "", {"Location": other.url("/?key=SECRET&page=2")})})
        self.driver().run(secretive_fetch(server.origin))
        [first], [second] = server.received, other.received
        assert first.params == {"own": "SECRET", "key": "SECRET"}
        assert first.headers["x-own"] == first.headers["x-key"] == "SECRET"
        assert first.headers["authorization"] == "Basic bWU6U0VDUkVU"
        assert second.url == other.url("/?page=2")
        assert sorted(map(str.lower, second.headers)) == ["accept", "accept-encoding", "host", "user-agent"]

    def test_cookies_last_for_one_exchange(self) -> None:
        consent = 302, "", {"Location": "/rss", "Set-Cookie": "seen=1"}
        ask = 302, "", {"Location": "/consent"}
        server = self.serve({"/rss": lambda sent: "ok" if "cookie" in sent.headers else ask, "/consent": consent})
        driver = self.driver()
        assert [driver.response(server.url("/rss")).text for _ in range(2)] == ["ok", "ok"]
        assert [request.headers.get("cookie") for request in server.received] == [None, None, "seen=1"] * 2

    def test_each_hop_to_the_providers_origin_is_signed_and_no_other(self) -> None:
        def sign(request: Any) -> Any:
            request.headers["X-Signed"] = f"{request.method} {request.path_url} {request.body}"
            request.prepare_url(request.url, {"sig": f"signature{len(server.received)}"})
            return request

        other = self.serve({"/c": "ok"})
        onward = 307, "", {"Location": other.url("/c?from=signature1")}
        server = self.serve({"/a": (307, "", {"Location": "/b?sig=signature0"}), "/b": onward})
        fetch = Fetch("POST", server.url("/a"), body=b"x")
        fetch.credentials = bind(None, server.origin, sign)
        self.driver().run(fetch)
        assert [(request.url, request.headers.get("x-signed")) for request in server.received + other.received] == [
            (server.url("/a?sig=signature0"), "POST /a b'x'"),
            (server.url("/b?sig=signature1"), "POST /b b'x'"),
            (other.url("/c"), None),
        ]

    @pytest.mark.parametrize(
        "raw",
        [
            b"",
            b"SECRET is no status line\r\n\r\n",
            b"HTTP/1.1 200 OK\r\nSECRET is no header\r\nContent-Encoding: gzip\r\n\r\n",
            b"HTTP/1.1 302 Found\r\nLocation: file:///SECRET\r\n\r\n",
            b"HTTP/1.1 302 Found\r\nLocation: /SECRET\r\n\r\n",
        ],
        ids=["silence", "status", "header", "scheme", "loop"],
    )
    def test_no_secret_is_in_an_error_or_a_log(self, raw: bytes, caplog: pytest.LogCaptureFixture) -> None:
        caplog.set_level(logging.DEBUG)
        server = self.serve({"/SECRET": Raw(raw)})
        self.driver().run(fetch := secretive_fetch(server.origin))
        assert "SECRET" not in caplog.text
        if fetch.error:
            assert server.origin in str(fetch.error)
            assert "SECRET" not in "".join(traceback.format_exception(fetch.error))
            assert (fetch.error.__cause__, fetch.error.__context__, fetch.error.__traceback__) == (None, None, None)
