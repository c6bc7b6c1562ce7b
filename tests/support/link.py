"""A loopback TCP relay that can be cut, as a network link can."""

import asyncio
import threading
from contextlib import suppress


class Link:
    """Relays `port` to `target`. While cut it holds all bytes back, so both ends see silence and then late data."""

    def __init__(self, port, target):
        self._target = target
        self._up = asyncio.Event()
        self._up.set()
        self._closing = asyncio.Event()
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(port, listening)], daemon=True)
        self._thread.start()
        if not listening.wait(30):
            raise TimeoutError(f"the relay could not listen on port {port}")

    def cut(self):
        self._loop.call_soon_threadsafe(self._up.clear)

    def mend(self):
        self._loop.call_soon_threadsafe(self._up.set)

    def close(self):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self, port, listening):
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._relay, "127.0.0.1", port)
        listening.set()
        await self._closing.wait()
        server.close()

    async def _relay(self, from_client, to_client):
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(self._copy(from_client, to_server), self._copy(from_server, to_client))
        to_client.close()

    async def _copy(self, source, destination):
        try:
            while data := await source.read(1 << 18):
                await self._up.wait()
                destination.write(data)
                await destination.drain()
        finally:
            destination.close()
