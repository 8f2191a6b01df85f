"""A proxy that adds to each round trip: python -m benchmarks.distance PORT SERVERS_PORT MILLISECONDS

It holds back what clients send, and passes answers on at once. Its timers count whole milliseconds.
"""

import asyncio
import functools
import sys

import uvloop

from tests.support.servers import HOST


class ServerSide(asyncio.Protocol):
    def __init__(self, client):
        self.client = client

    def data_received(self, data):
        if not self.client.is_closing():
            self.client.write(data)

    def connection_lost(self, error):
        self.client.close()


class ClientSide(asyncio.Protocol):
    def __init__(self, port, seconds):
        self.port, self.seconds, self.loop = port, seconds, asyncio.get_running_loop()
        self.server = None
        self.early = []  # What came before the server was reached.

    def connection_made(self, client):
        self.connecting = self.loop.create_task(self.connect(client))

    async def connect(self, client):
        self.server, _ = await self.loop.create_connection(functools.partial(ServerSide, client), HOST, self.port)
        for data in self.early:
            self.pass_on(data)

    def data_received(self, data):
        self.loop.call_later(self.seconds, self.pass_on, data)

    def connection_lost(self, error):
        self.loop.call_later(self.seconds, self.pass_on, None)

    def pass_on(self, data):
        if self.server is None:
            self.early.append(data)
        elif data is None:
            self.server.close()
        elif not self.server.is_closing():
            self.server.write(data)


async def serve(port, servers_port, milliseconds):
    side = functools.partial(ClientSide, servers_port, milliseconds / 1000)
    await (await asyncio.get_running_loop().create_server(side, HOST, port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
