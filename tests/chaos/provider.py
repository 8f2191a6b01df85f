"""The provider's server. It keeps every request, with the time at which the kernel received it."""

import json
import selectors
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tests.chaos.grants import Grants

SO_TIMESTAMP = 29  # Linux's; the socket module does not name it.
TIMEVAL = struct.Struct("ll")
DELAYS = {"slow": 3, "late": 0.3}  # The seconds for which a request that asks for it waits, the first time.
EVERYDAY_KINDS = ["light", "written", "metered", "post", "transfer", "poison", "poll", "tick", "billed", "shared"]
EVERYDAY_KINDS += ["batched", "spoiled", "page"]
# A mood's status and headers. Any other mood is a status.
MOODS = {
    None: (200, ""),
    "stall": (200, ""),
    "busy": (200, ""),
    "hang up": (0, ""),
    429: (429, "Retry-After: 1\r\n"),
    403: (403, "Retry-After: 1\r\n"),
    "spent": (403, "X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 1\r\n"),
}


class Arrival(NamedTuple):
    at: float
    kind: str
    number: int
    what: str
    pid: int
    group: int  # Its process group, which is the pid of its cluster's main process.
    previous_at: float  # When its connection was opened, or last used.
    status: int  # 0 if it got no answer.
    answered_at: float
    account: str | None = None  # Whose token it carried, or whose login it is.
    token: str = ""  # What `Grants` made of its token, if it had one.
    validator: str | None = None  # The account that was given its `If-None-Match`.


class Provider:
    """Answers `/kind/number/what` with how often it has seen that. `misbehaving` changes what pulls get."""

    def __init__(self):
        self.arrivals, self.grants = [], Grants()
        self.contents = {}  # By kind: a function of the number and `what`, which gives more for the answer.
        self._seen = Counter()
        self._moods = {}  # By kind of work, or by ("pulls" or "login", account).
        self._delayed = []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        threading.Thread(target=self._serve, daemon=True).start()

    @contextmanager
    def misbehaving(self, mood, kinds=EVERYDAY_KINDS):
        self._moods |= dict.fromkeys(kinds, mood)
        try:
            yield
        finally:
            self._moods |= dict.fromkeys(kinds)

    def sightings(self, kind, number):
        """Return the recent requests about one piece of work."""
        return [each for each in self.arrivals[-5000:] if each.number == number and each.kind == kind]

    def _mood(self, kind, account):
        return self._moods.get(("login" if kind == "login" else "pulls", account)) or self._moods.get(kind)

    def _serve(self):
        while True:
            for key, _ in self._selector.select(0.02):
                if key.data is None:
                    state = {"head": b"", "previous_at": time.time()}
                    self._selector.register(self._listener.accept()[0], selectors.EVENT_READ, state)
                else:
                    self._read(key.fileobj, key.data)
            now, waiting, self._delayed = time.time(), self._delayed, []
            for due, index, client, answer in waiting:
                arrival = self.arrivals[index]
                if due > now or (due and self._mood(arrival.kind, arrival.account) == "stall"):
                    self._delayed.append((due, index, client, answer))
                else:
                    self.arrivals[index] = arrival._replace(answered_at=now)
                    with suppress(OSError):
                        client.sendall(answer)

    def _read(self, client, state):
        try:
            data, stamps, _, _ = client.recvmsg(65536, socket.CMSG_SPACE(TIMEVAL.size))
        except OSError:
            data = b""
        state["head"] += data
        if not data or (state["head"].endswith(b"\r\n\r\n") and not self._answer(client, state, stamps)):
            self._selector.unregister(client)
            client.close()

    def _answer(self, client, state, stamps):
        seconds, microseconds = TIMEVAL.unpack(stamps[0][2])
        at, (first, *lines) = seconds + microseconds / 1e6, state["head"].decode().strip().split("\r\n")
        given = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        _, kind, number, what = first.split()[1].split("/")
        account, token = given.get("x-account"), ""
        if "authorization" in given:
            account, token = self.grants.look_up(given["authorization"])
        validator = given["if-none-match"].strip('"') if "if-none-match" in given else None
        is_direct, mood = "x-direct" in given, self._mood(kind, account)
        status, headers = MOODS[None] if is_direct else MOODS.get(mood, (mood, ""))
        if token and status == 200:
            status, headers = 401 if token != "valid" else 304 if validator else 200, f'ETag: "{account}"\r\n'
        facts = at, kind, int(number), what, *map(int, given["x-pid"].split()), state["previous_at"], status, at
        self.arrivals.append(Arrival(*facts, account, token, validator))
        state.update(head=b"", previous_at=at)
        self._seen[kind, number] += 1
        tokens = self.grants.refresh(account, given["x-refresh"]) if "x-refresh" in given else {}
        content = {"seen": self._seen[kind, number], "busy": mood == "busy", "account": account} | tokens
        content |= self.contents[kind](int(number), what) if kind in self.contents else {}
        body = "" if status == 304 else json.dumps(content)
        answer = f"HTTP/1.1 {status} -\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        due = (
            0 if is_direct and "x-refresh" not in given else at + DELAYS.get(what, 0) * (self._seen[kind, number] == 1)
        )
        self._delayed.append((due, len(self.arrivals) - 1, client, answer))
        return status
