"""A TCP proxy that breaks as networks do: `with Proxy(server.url) as proxy: connect(proxy.url); proxy.freeze()`."""

import asyncio
import contextlib
import threading
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.support.servers import HOST, free_port


def redirected(url, port):
    """Return the URL with a local port in place of its address."""
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}{HOST}:{port}").geturl()


@dataclass(eq=False)
class _Link:
    writers: list
    flowing: asyncio.Event = field(default_factory=asyncio.Event)
    frozen_at: int = 0  # It freezes by itself at this piece of data, counting both ways.
    pieces: int = 0

    async def forward(self, reader, writer, delay):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                self.pieces += 1
                if self.pieces == self.frozen_at:
                    self.flowing.clear()
                if seconds := delay():
                    await asyncio.sleep(seconds)
                await self.flowing.wait()
                writer.write(data)
                await writer.drain()
        await self.flowing.wait()  # A frozen link does not pass on a hang-up either.
        writer.close()

    def drop(self):
        for writer in self.writers:
            writer.transport.abort()
        self.flowing.set()


class Proxy:
    """Forwards a local port to the host and port of `upstream`. Each order has taken effect when it returns."""

    def __init__(self, upstream):
        self.upstream = urlsplit(upstream)
        self.port = free_port()
        self.url = redirected(upstream, self.port)
        self.round_trip = 0  # The seconds that it adds to a question and its answer.
        self.freeze_new_ones_at = []  # For each of the next connections, the piece of data that is not passed on.
        self._links = set()
        self._refusing = self._holding = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._server = self._await(asyncio.start_server(self._serve, HOST, self.port))
        return self

    def __exit__(self, *error):
        self.drop(refuse=True)
        self._await(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def freeze(self, *, new_ones_too=False):
        """Stop forwarding on the open connections, without closing them. By default new ones work."""
        self._holding = new_ones_too
        self._on_each_link(lambda link: link.flowing.clear())

    def drop(self, *, refuse=False):
        """Close every connection. With `refuse`, close new ones too, until `resume()`."""
        self._refusing = refuse
        self._on_each_link(_Link.drop)

    def resume(self):
        """Deliver what frozen connections held back, and accept new ones."""
        self._refusing = self._holding = False
        self._on_each_link(lambda link: link.flowing.set())

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _on_each_link(self, change):
        async def apply():
            for link in self._links:
                change(link)

        self._await(apply())

    async def _serve(self, from_client, to_client):
        link = _Link([to_client], frozen_at=self.freeze_new_ones_at.pop() if self.freeze_new_ones_at else 0)
        if not self._holding:
            link.flowing.set()
        self._links.add(link)
        try:
            if not self._refusing:
                from_server, to_server = await asyncio.open_connection(self.upstream.hostname, self.upstream.port)
                link.writers.append(to_server)
                ways = (from_client, to_server), (from_server, to_client)
                await asyncio.gather(*(link.forward(*way, lambda: self.round_trip / 2) for way in ways))
        except OSError:
            pass  # The upstream is down, which the client learns from its closed connection.
        finally:
            self._links.discard(link)
            for writer in link.writers:
                writer.close()

    async def _close(self):
        self._server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
