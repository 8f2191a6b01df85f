"""libcurl on an asyncio loop, so that a peer can be measured with the client that Paceline is fastest on."""

import asyncio

import pycurl


class AsyncCurl:
    def __init__(self, connections):
        self.loop = asyncio.get_running_loop()
        self.multi = pycurl.CurlMulti()
        self.multi.setopt(pycurl.M_MAXCONNECTS, connections)
        self.turns = asyncio.Semaphore(connections)
        self.idle = [self.new_handle() for _ in range(connections)]
        self.waiting = {}

    @staticmethod
    def new_handle():
        handle = pycurl.Curl()
        handle.setopt(pycurl.PROXY, "")
        handle.setopt(pycurl.FAILONERROR, True)
        handle.setopt(pycurl.NOSIGNAL, True)
        return handle

    async def get(self, url):
        async with self.turns:
            handle, chunks = self.idle.pop(), []
            handle.setopt(pycurl.URL, url)
            handle.setopt(pycurl.WRITEFUNCTION, chunks.append)
            if not self.waiting:
                self.loop.call_soon(self.advance)
            done = self.waiting[handle] = self.loop.create_future()
            self.multi.add_handle(handle)
            try:
                await done
            finally:
                self.idle.append(handle)
        return b"".join(chunks)

    def advance(self):
        """Drive all transfers once for each turn of the loop, which costs less than a callback for each socket."""
        self.multi.perform()
        _, succeeded, failed = self.multi.info_read()
        for handle in succeeded:
            self.finish(handle).set_result(None)
        for handle, code, message in failed:
            self.finish(handle).set_exception(pycurl.error(code, message))
        if self.waiting:
            if not succeeded:
                self.multi.select(0.001)
            self.loop.call_soon(self.advance)

    def finish(self, handle):
        self.multi.remove_handle(handle)
        return self.waiting.pop(handle)
