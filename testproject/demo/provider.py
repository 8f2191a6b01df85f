"""A stand-in for a metered provider: it wants a key, and answers 429 beyond its rate."""

import json
import re
import secrets
import threading
import time
from collections import deque
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from logging_json import Logger
from testproject.demo.replay import Replay

log = Logger(__name__).component("stand-in provider")


class StandIn(ThreadingHTTPServer):
    """Serves /fixtures and /matches/<id>. The season begins at the first request, so a slow start misses none of it."""

    request_queue_size = 128

    def __init__(self, replay: Replay, per_second: int = 100) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = secrets.token_urlsafe()
        self.replay = replay
        self.began: float | None = None
        self.admitted: deque[float] = deque(maxlen=per_second)
        self.lock = threading.Lock()

    def answer(self, path: str, key: str | None) -> tuple[HTTPStatus, Any]:
        if key != self.key:
            return HTTPStatus.UNAUTHORIZED, None
        with self.lock:
            now = time.monotonic()
            if len(self.admitted) == self.admitted.maxlen and now - self.admitted[0] < 1:
                return HTTPStatus.TOO_MANY_REQUESTS, None
            self.admitted.append(now)
            self.began = self.began or now
        if path == "/fixtures":
            return HTTPStatus.OK, self.replay.fixtures(now - self.began)
        if (found := re.fullmatch(r"/matches/(\d{1,9})", path)) and int(found[1]) in self.replay.games:
            return HTTPStatus.OK, self.replay.match(int(found[1]), now - self.began)
        return HTTPStatus.NOT_FOUND, None

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("could not answer")


class Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        status, document = self.server.answer(self.path, self.headers["X-Api-Key"])
        if status != HTTPStatus.OK:
            log.warning("refused %s: %s", self.path, status.phrase)
        body = json.dumps(document or {"error": status.phrase}).encode()
        self.send_response(status)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            self.send_header("Retry-After", "1")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
