"""The process behind a `Proxy`. It carries whole frames, with two threads for each direction.

Brokers' ports are replaced in the replies that name them, so that clients stay behind the proxy.
"""

import pickle
import socket
import struct
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from kafka.protocol import admin, consumer, metadata, producer
from kafka.protocol.api_key import ApiKey
from kafka.protocol.data_container import DataContainer

HOST = "127.0.0.1"
NAME_BROKERS = {"Metadata", "FindCoordinator", "DescribeCluster"}
TRAILER_BYTES = 256
"""Fetch and Produce replies name a new leader in their last field."""


def readdressed(frame, ports):
    """`frame` with each broker's port replaced by `ports[port]`."""
    for real, ours in ports.items():
        frame = frame.replace(*(HOST.encode() + port.to_bytes(4) for port in (real, ours)))
    return frame


def port_of(address):
    return int(address.rpartition(":")[2])


@dataclass
class Fault:
    """What happens to the next `times` replies of one API."""

    times: float
    seconds: float = 0
    lost: bool = False
    hang_up: bool = False
    fields: dict | None = None


class Relay:
    """Its public methods are those of `Proxy`, which documents them."""

    def __init__(self, bootstrap, apart):
        self._changed = threading.Condition()
        self._links, self._listeners, self._ports = set(), [], {}
        self._counts, self._accepted = Counter(), 0
        self.heal()
        self._brokers = [port_of(address) for address in bootstrap.split(",")]
        self._front = [self._listen(number) for number in range(len(self._brokers))]
        self.move(None if apart else bootstrap)

    def bootstrap(self):
        return ",".join(f"{HOST}:{server.getsockname()[1]}" for server in self._front)

    def heal(self):
        self.one_way, self.idle_limit = 0, float("inf")
        self._faults, self._refusing = {}, False
        self.freeze([])

    def delay(self, seconds):
        self.one_way = seconds

    def spoil(self, api, **fault):
        self._faults[ApiKey[api].name] = Fault(**fault)

    def forget_idle(self, seconds):
        self.idle_limit = seconds

    def freeze(self, addresses):
        with self._changed:
            self._frozen = self._brokers if addresses is None else [*map(port_of, addresses)]
            self._changed.notify_all()

    def accept_and_close(self):
        self._refusing = True
        self.sever()

    def sever(self):
        for link in self._links.copy():
            link.close()

    def move(self, bootstrap=None):
        if bootstrap:
            self._brokers = [port_of(address) for address in bootstrap.split(",")]
        else:
            for server in self._listeners:
                server.shutdown(socket.SHUT_RDWR)
            self._listeners = [self._listen(number) for number in range(len(self._brokers))]
        self._advertise(self._listeners or self._front)
        self.sever()

    def _advertise(self, servers):
        ours = [server.getsockname()[1] for server in servers]
        self._ports = dict(zip(self._brokers, ours, strict=True))

    def counts(self):
        with self._changed:
            return self._counts.copy()

    def connections(self):
        return self._accepted

    def _listen(self, number):
        server = socket.create_server((HOST, 0), backlog=1024)
        _start(self._accept, server, number)
        return server

    def _accept(self, server, number):
        with server, suppress(OSError):
            while True:
                client, _ = server.accept()
                with self._changed:
                    self._accepted += 1
                _start(self._carry, client, self._brokers[number])

    def _carry(self, client, port):
        with client, suppress(ConnectionError):
            if not self._refusing:
                with socket.create_connection((HOST, port)) as broker:
                    self._links.add(link := Link(self, port, client, broker))
                    link.carry()
                    self._links.remove(link)

    def count(self, api, version, port):
        with self._changed:
            self._counts[api, version, f"{HOST}:{port}"] += 1

    def take_fault(self, api):
        with self._changed:
            if (fault := self._faults.get(api)) and fault.times > 0:
                fault.times -= 1
                return fault
        return Fault(0)

    def wait_while_frozen(self, port):
        with self._changed:
            self._changed.wait_for(lambda: port not in self._frozen)

    def readdress(self, api, frame):
        start = 0 if api in NAME_BROKERS else -TRAILER_BYTES
        frame[start:] = readdressed(frame[start:], self._ports)


class Link:
    """One client's connection to one broker."""

    def __init__(self, relay, port, client, broker):
        self._relay, self._port, self._client, self._broker = relay, port, client, broker
        self._asked = {}
        self._last_used, self._forgotten = time.monotonic(), False
        for end in (client, broker):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def carry(self):
        requests, replies = SimpleQueue(), SimpleQueue()
        threads = [
            _start(self._read, self._client, requests, self._request),
            _start(self._write, requests, self._broker),
            _start(self._read, self._broker, replies, self._reply),
            _start(self._write, replies, self._client),
        ]
        for thread in threads:
            thread.join()

    def close(self):
        for end in (self._client, self._broker):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _read(self, source, queue, treat):
        with suppress(OSError):
            while frame := _next_frame(source):
                if self._remembered():
                    frame, seconds = treat(frame)
                    queue.put((time.monotonic() + self._relay.one_way + seconds, frame))
        queue.put((time.monotonic() + self._relay.one_way, None))

    def _write(self, queue, destination):
        with suppress(OSError):
            while True:
                due, frame = queue.get()
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                self._relay.wait_while_frozen(self._port)
                if frame is None:
                    break
                destination.sendall(frame)
        # A firewall that has forgotten the connection does not tell the client of its end either.
        if destination is self._broker or not self._forgotten:
            self.close()

    def _remembered(self):
        now = time.monotonic()
        self._forgotten |= now - self._last_used > self._relay.idle_limit
        self._last_used = now
        return not self._forgotten

    def _request(self, frame):
        key, version, correlation = struct.unpack_from(">hhi", frame, 4)
        self._asked[correlation] = ApiKey(key).name, version
        self._relay.count(ApiKey(key).name, version, self._port)
        return frame, 0

    def _reply(self, frame):
        api, version = self._asked.pop(int.from_bytes(frame[4:8], signed=True))
        self._relay.readdress(api, frame)
        fault = self._relay.take_fault(api)
        if fault.hang_up:
            return None, 0
        self._forgotten |= fault.lost
        if fault.fields:
            frame = _edited(frame, api, version, fault.fields)
        return b"" if fault.lost else frame, fault.seconds


def _next_frame(source):
    """With its size in front, or None at the end of the connection."""
    size = source.recv(4, socket.MSG_WAITALL)
    if len(size) < 4:
        return None
    frame = bytearray(4 + int.from_bytes(size))
    frame[:4] = size
    rest = memoryview(frame)[4:]
    while rest and (count := source.recv_into(rest, 0, socket.MSG_WAITALL)):
        rest = rest[count:]
    return None if rest else frame


def _edited(frame, api, version, fields):
    modules = (consumer, metadata, producer, admin)
    kind = next(found for each in modules if (found := vars(each).get(f"{api}Response")))
    reply = kind.decode(bytes(frame), version=version, header=True, framed=True)
    _set_everywhere(reply, fields)
    return reply.encode(header=True, framed=True)


def _set_everywhere(value, fields):
    if isinstance(value, list):
        for each in value:
            _set_everywhere(each, fields)
    elif isinstance(value, DataContainer):
        for name in value.fields:
            if name in fields:
                setattr(value, name, fields[name])
            else:
                _set_everywhere(getattr(value, name), fields)


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def serve(bootstrap, apart):
    """Answer calls until the process that started this one goes."""
    relay = Relay(bootstrap, apart)
    with suppress(EOFError):
        while True:
            method, arguments, options = pickle.load(sys.stdin.buffer)
            pickle.dump(getattr(relay, method)(*arguments, **options), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2] == "True")
