"""A stand-in for a metered provider: it wants a key or a token, answers 429 beyond its rate, and has bad days."""

import json
import math
import re
import secrets
import threading
import time
from collections import defaultdict, deque
from datetime import datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from logging_json import Logger
from testproject.demo.replay import Replay
from testproject.demo.shops import Platform

THROTTLED_GAP = 8

log = Logger(__name__).component("stand-in provider")


class Answer(NamedTuple):
    status: HTTPStatus
    document: Any = None
    retry_after: int | None = None


class StandIn(ThreadingHTTPServer):
    """Serves /fixtures and /matches/<id> for a key, and /shops/token and /shops/orders for each shop's tokens.

    The season begins at its first request, so a slow start misses none of it.
    """

    request_queue_size = 128

    def __init__(self, replay: Replay, per_second: int = 100) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = secrets.token_urlsafe()
        self.replay = replay
        self.shops = Platform()
        self.faults: set[str] = set()  # Any of "outage", "throttle" and "format".
        self.began: float | None = None
        self.per_second = per_second
        self.admitted: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=per_second))
        self.lock = threading.Lock()

    def answer(self, path: str, credential: str, form: dict[str, str]) -> Answer:
        if "outage" in self.faults:
            return Answer(HTTPStatus.SERVICE_UNAVAILABLE)
        if path == "/shops/token":
            token = self.shops.refresh(form.get("refresh_token", ""))
            return Answer(HTTPStatus.OK, token) if token else Answer(HTTPStatus.BAD_REQUEST, {"error": "invalid_grant"})
        is_for_orders = path == "/shops/orders"
        caller = self.shops.shop_of(credential) if is_for_orders else credential == self.key and "scores"
        if not caller:
            return Answer(HTTPStatus.UNAUTHORIZED)
        if wait := self.admit(caller):
            return Answer(HTTPStatus.TOO_MANY_REQUESTS, retry_after=wait)
        return self.orders(caller, form) if is_for_orders else self.scores(path)

    def admit(self, caller: str) -> int:
        """Count a request and return 0, or return the seconds for which this caller must wait."""
        most, seconds = (1, THROTTLED_GAP) if "throttle" in self.faults else (self.per_second, 1)
        with self.lock:
            now, admitted = time.monotonic(), self.admitted[caller]
            if len(admitted) >= most and (wait := admitted[-most] + seconds - now) > 0:
                return math.ceil(wait)
            admitted.append(now)
            return 0

    def scores(self, path: str) -> Answer:
        self.began = self.began or time.monotonic()
        elapsed = time.monotonic() - self.began
        if path == "/fixtures":
            return Answer(HTTPStatus.OK, self.replay.fixtures(elapsed))
        if (found := re.fullmatch(r"/matches/(\d{1,9})", path)) and int(found[1]) in self.replay.games:
            return Answer(HTTPStatus.OK, self.replay.match(int(found[1]), elapsed))
        return Answer(HTTPStatus.NOT_FOUND)

    def orders(self, shop: str, form: dict[str, str]) -> Answer:
        try:
            since = datetime.fromisoformat(form["since"]).astimezone() if "since" in form else self.shops.opened
            page = self.shops.page(shop, since, max(0, int(form.get("after", 0))))
        except ValueError as error:
            return Answer(HTTPStatus.BAD_REQUEST, {"error": str(error)})
        if "format" in self.faults:
            page["items"] = page.pop("results")
        return Answer(HTTPStatus.OK, page)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("could not answer")


class Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.respond(urlsplit(self.path).query)

    def do_POST(self) -> None:
        self.respond(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())

    def respond(self, form: str) -> None:
        path = urlsplit(self.path).path
        credential = self.headers["X-Api-Key"] or self.headers.get("Authorization", "")
        status, document, retry_after = self.server.answer(path, credential, dict(parse_qsl(form)))
        if status != HTTPStatus.OK:
            log.warning("refused %s: %s", path, status.phrase)
        body = json.dumps(document or {"error": status.phrase}).encode()
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
