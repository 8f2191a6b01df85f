"""A server that limits requests as real APIs do, and says what is left in the headers of each."""

import math
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Window:
    """Allows so many requests in a window, which the first request after the last one opens."""

    def __init__(self, size, seconds):
        self.size, self.seconds = size, seconds
        self.left = self.ends_at = 0
        self.served = Counter()  # By the end of each window.

    def start_at(self, now):
        return now

    def take(self, now):
        if now >= self.ends_at:
            self.left, self.ends_at = self.size, self.start_at(now) + self.seconds
        if allowed := self.left >= 1:
            self.left -= 1
            self.served[self.ends_at] += 1
        return allowed

    def share_used(self):
        """Compare with windows that are full and have no gaps. The first and last are left out, as they are partial."""
        ends = list(self.served)[1:]
        return sum(self.served[end] for end in ends[:-1]) / (self.size * (ends[-1] - ends[0]) / self.seconds)


class WholeSecondWindow(Window):
    def start_at(self, now):
        return int(now)


class ClockWindow(Window):
    def start_at(self, now):
        return now // self.seconds * self.seconds


class Bucket(Window):
    """Refills all the time. It "ends" when it will be full."""

    at = spilled = 0

    def take(self, now):
        level = self.left + (now - self.at) * self.size / self.seconds if self.at else self.size
        self.left, self.at, self.spilled = min(level, self.size), now, self.spilled + max(level - self.size, 0)
        if allowed := self.left >= 1:
            self.left -= 1
            self.served[now // self.seconds] += 1
        self.ends_at = now + (self.size - self.left) * self.seconds / self.size
        return allowed

    def share_used(self):
        return self.served.total() / (self.served.total() + self.spilled)


def trio(prefix, limit, reset):
    return {f"{prefix}-Limit": limit.size, f"{prefix}-Remaining": limit.left, f"{prefix}-Reset": reset}


def github(limit, now, resource):
    more = {"X-RateLimit-Used": limit.size - limit.left, "X-RateLimit-Resource": resource}
    return trio("X-RateLimit", limit, int(limit.ends_at)) | more


def gitlab(limit, now, resource):
    more = {
        "RateLimit-Observed": limit.size - limit.left,
        "RateLimit-ResetTime": formatdate(limit.ends_at, usegmt=True),
    }
    return trio("RateLimit", limit, int(limit.ends_at)) | more


def discord(limit, now, resource):
    more = {"X-RateLimit-Reset-After": f"{limit.ends_at - now:.3f}", "X-RateLimit-Bucket": resource.encode().hex()}
    return trio("X-RateLimit", limit, f"{limit.ends_at:.3f}") | more


def reddit(limit, now, resource):
    values = {"used": limit.size - limit.left, "remaining": f"{limit.left:.1f}", "reset": int(limit.ends_at - now)}
    return {f"x-ratelimit-{name}": value for name, value in values.items()}


def x(limit, now, resource):
    return trio("x-rate-limit", limit, int(limit.ends_at))


def zendesk(limit, now, resource):
    more = {"X-Rate-Limit": limit.size, "X-Rate-Limit-Remaining": limit.left}
    return trio("ratelimit", limit, math.ceil(limit.ends_at - now)) | more


def jira(limit, now, resource):
    reset = f"{datetime.fromtimestamp(limit.ends_at, UTC):%FT%T}".removesuffix(":00")
    return trio("X-RateLimit", limit, f"{reset}Z")


def mastodon(limit, now, resource):
    """It adds whole seconds to the time of the request."""
    return trio("X-RateLimit", limit, f"{datetime.fromtimestamp(limit.ends_at + now % 1, UTC):%FT%T.%fZ}")


def openai(limit, now, resource):
    wait = limit.ends_at - now
    requests = limit.size, int(limit.left), f"{wait:.3f}s" if wait >= 1 else f"{wait * 1000:.0f}ms"
    return {
        f"x-ratelimit-{name}-{unit}": value
        for unit, values in {"requests": requests, "tokens": (150_000, 149_984, "6ms")}.items()
        for name, value in zip(("limit", "remaining", "reset"), values, strict=True)
    }


def ietf(limit, now, resource):
    day = f'"day";r={10**6 - limit.served.total()};t={86_400 - int(now) % 86_400}'
    return {
        "RateLimit": f'"burst";r={limit.left};t={math.ceil(limit.ends_at - now)}, {day}',
        "RateLimit-Policy": f'"burst";q={limit.size};w={limit.seconds}, "day";q={10**6};w=86400',
    }


def milliseconds(limit, now, resource):
    return trio("X-RateLimit", limit, int(limit.ends_at * 1000))


# How each refills, its headers, the status of a refusal, and whether that has a `Retry-After`.
STYLES = {
    "github": (WholeSecondWindow, github, 403, False),
    "gitlab": (ClockWindow, gitlab, 429, True),
    "discord": (Window, discord, 429, True),
    "reddit": (ClockWindow, reddit, 429, False),
    "x": (Window, x, 429, False),
    "zendesk": (ClockWindow, zendesk, 429, True),
    "jira": (WholeSecondWindow, jira, 429, True),
    "mastodon": (ClockWindow, mastodon, 429, False),
    "openai": (Bucket, openai, 429, False),
    "ietf": (ClockWindow, ietf, 429, True),
    "milliseconds": (ClockWindow, milliseconds, 429, False),
}


class StandIns(ThreadingHTTPServer):
    """Answers `/style/account/resource/...`. Each of those has a limit of its own, which for "search" is half."""

    request_queue_size = 1024

    def __init__(self, size, seconds):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.size, self.seconds, self.origin = size, seconds, f"http://127.0.0.1:{self.server_port}"
        self.limits, self.refusals, self._lock = {}, Counter(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A cluster that is killed resets its connections."""

    def answer(self, style, account, resource):
        kind, describe, refusal, says_retry_after = STYLES[style]
        with self._lock:
            key, now = (style, account, resource), time.time()
            limit = self.limits.setdefault(key, kind(self.size // (1 + (resource == "search")), self.seconds))
            allowed = limit.take(now)
            self.refusals[key] += not allowed
            headers = describe(limit, now, resource) | {"Date": formatdate(now, usegmt=True)}
            if says_retry_after and not allowed:
                headers["Retry-After"] = math.ceil(limit.ends_at - now)
        return 200 if allowed else refusal, headers


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        status, headers = self.server.answer(*self.path.split("/")[1:4])
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": 0}).items():
            self.send_header(name, value)
        self.end_headers()
