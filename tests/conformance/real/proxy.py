"""Carries one consumer's connections over loopback, and shows its group requests to an observer.

The only bytes that it changes are the brokers' ports, so that the consumer stays behind it.
"""

import asyncio
import struct
import threading
import time
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace

from tests.conformance.real.schemas import decode_request, decode_response
from tests.support.relay import HOST, NAME_BROKERS, readdressed

APIS = {
    3: "Metadata",
    8: "OffsetCommit",
    9: "OffsetFetch",
    10: "FindCoordinator",
    11: "JoinGroup",
    12: "Heartbeat",
    13: "LeaveGroup",
    14: "SyncGroup",
    68: "ConsumerGroupHeartbeat",
}
TICK = 0.01
PULSE = 0.1

standstills = []
"""When the thread that carries every connection did not get to run, and for how many seconds."""
_starting = threading.Lock()


@cache
def _loop():
    """One thread carries every connection."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    loop.call_soon_threadsafe(_pulse, loop, time.time())
    return loop


def _pulse(loop, due):
    if (late := time.time() - due) > PULSE:
        standstills.append((due, late))
    loop.call_later(PULSE, _pulse, loop, time.time() + PULSE)


def _run(coroutine):
    with _starting:
        loop = _loop()
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


async def until(condition):
    while not condition():
        await asyncio.sleep(TICK)


class Proxy:
    """`observer.before(exchange)` may delay a request. `observer.after(exchange)` sees its reply,
    and returns whether to keep that back until the connection's other replies have come."""

    def __init__(self, ports, observer):
        self.cut = False
        """While true, requests to the coordinator and its replies wait here."""
        self.failure = None
        self._observer = observer
        self._connections = set()
        self._servers = {port: _run(self._listen(port)) for port in ports}
        self._ports = {port: s.sockets[0].getsockname()[1] for port, s in self._servers.items()}
        self.bootstrap = f"{HOST}:{self._ports[ports[-1]]}"

    async def _listen(self, port):
        return await asyncio.start_server(partial(self._carry, port), HOST, 0)

    def close(self):
        async def sever():
            for server in self._servers.values():
                server.close()
            for connection in self._connections:
                connection.cancel()

        _run(sever())

    async def _carry(self, port, from_client, to_client):
        self._connections.add(connection := asyncio.current_task())
        writers, pumps, pending = [to_client], [], {}
        try:
            from_broker, to_broker = await asyncio.open_connection(HOST, port)
            writers.append(to_broker)
            pumps = [
                asyncio.create_task(self._requests(from_client, to_broker, pending)),
                asyncio.create_task(self._replies(from_broker, to_client, pending)),
            ]
            done, _ = await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        except (ConnectionError, asyncio.CancelledError):
            pass
        except Exception as failure:
            self.failure = failure
        finally:
            self._connections.remove(connection)
            for pump in pumps:
                pump.cancel()
            for writer in writers:
                writer.close()
            for exchange in pending.values():
                self._observer.abandoned(exchange)

    async def _requests(self, from_client, to_broker, pending):
        # Reading ahead shows whether the client has hung up on requests that wait here.
        frames = asyncio.Queue()
        reading = asyncio.create_task(_read_into(frames, from_client))
        while frame := await frames.get():
            key, version, correlation = struct.unpack_from(">hhi", frame)
            if api := APIS.get(key):
                if self.cut and api not in NAME_BROKERS:
                    await until(lambda: not self.cut)
                    if reading.done():
                        return
                request = decode_request(api, frame)
                pending[correlation] = exchange = SimpleNamespace(
                    api=api, version=version, request=request
                )
                await self._observer.before(exchange)
                exchange.sent_at = time.time()
            to_broker.write(_framed(frame))

    async def _replies(self, from_broker, to_client, pending):
        kept = []
        async for frame in _frames(from_broker):
            correlation = int.from_bytes(frame[:4], signed=True)
            if exchange := pending.get(correlation):
                exchange.answered_at = time.time()
                exchange.reply = decode_response(exchange.api, exchange.version, frame)
                if exchange.api in NAME_BROKERS:
                    frame = readdressed(frame, self._ports)
                else:
                    await until(lambda: not self.cut)
                del pending[correlation]
                keep = await self._observer.after(exchange)
                if (keep or kept) and any(e.api != "JoinGroup" for e in pending.values()):
                    kept.append(_framed(frame))
                    continue
            to_client.write(b"".join([*kept, _framed(frame)]))
            kept.clear()


async def _frames(stream):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            yield await stream.readexactly(int.from_bytes(await stream.readexactly(4)))


async def _read_into(queue, stream):
    async for frame in _frames(stream):
        queue.put_nowait(frame)
    queue.put_nowait(None)


def _framed(frame):
    return len(frame).to_bytes(4) + frame
