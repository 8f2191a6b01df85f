"""The provider's server. It keeps every request, with the time at which the kernel received it."""

import selectors
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

SO_TIMESTAMP = 29  # Linux's; the socket module does not name it.
TIMEVAL = struct.Struct("ll")
SLOW = 3  # The seconds for which a request that asks to be slow waits, the first time.


class Arrival(NamedTuple):
    at: float
    kind: str
    number: int
    what: str
    pid: int
    previous_at: float  # When its connection was opened, or last used.
    status: int  # 0 if it got no answer.


class Provider:
    """Answers `/kind/number/what` with how often it has seen that. `misbehave` changes what pulls get."""

    def __init__(self):
        self.arrivals = []
        self._seen = Counter()
        self._mood, self._mood_ends = None, 0
        self._delayed = []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        threading.Thread(target=self._serve, daemon=True).start()

    def misbehave(self, mood, seconds):
        """`mood` is "stall", "hang up", or a status."""
        self._mood, self._mood_ends = mood, time.time() + seconds

    def sightings(self, kind, number):
        """Return the recent requests about one piece of work."""
        return [each for each in self.arrivals[-5000:] if each.number == number and each.kind == kind]

    def _serve(self):
        while True:
            for key, _ in self._selector.select(0.02):
                if key.data is None:
                    state = {"head": b"", "previous_at": time.time()}
                    self._selector.register(self._listener.accept()[0], selectors.EVENT_READ, state)
                else:
                    self._read(key.fileobj, key.data)
            now, waiting, self._delayed = time.time(), self._delayed, []
            for due, client, answer in waiting:
                if due > now:
                    self._delayed.append((due, client, answer))
                else:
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
        at, head = seconds + microseconds / 1e6, state["head"].decode().lower()
        _, kind, number, what = head.split()[1].split("/")
        mood = self._mood if at < self._mood_ends and "x-direct" not in head else None
        status = {None: 200, "stall": 200, "hang up": 0}.get(mood, mood)
        pid = int(head.partition("x-pid:")[2].split()[0])
        self.arrivals.append(Arrival(at, kind, int(number), what, pid, state["previous_at"], status))
        state.update(head=b"", previous_at=at)
        self._seen[kind, number] += 1
        body = f'{{"seen": {self._seen[kind, number]}}}'
        pause = "Retry-After: 1\r\n" if status == 429 else ""
        answer = f"HTTP/1.1 {status} -\r\n{pause}Content-Length: {len(body)}\r\n\r\n{body}".encode()
        due = self._mood_ends if mood == "stall" else at + SLOW * (what == "slow" and self._seen[kind, number] == 1)
        self._delayed.append((due, client, answer))
        return status
