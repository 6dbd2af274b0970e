"""A closed-loop HTTP load generator, light enough to share two cores with the server."""

import asyncio
import random
import re
from math import inf
from time import perf_counter

import uvloop

CONNECTIONS = 64
LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
HEAD = (
    b"POST /v1/streams/user-%07d/%s HTTP/1.1\r\nhost: localhost\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n%s\r\n"
)


class Client(asyncio.Protocol):
    """Sends its next request as soon as the last is answered."""

    def __init__(self, request, latencies, until, most):
        self.request, self.latencies, self.until, self.most = request, latencies, until, most
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport
        self.send()

    def send(self):
        self.reply, self.sent = b"", perf_counter()
        self.transport.write(self.request())

    def data_received(self, data):
        self.reply += data
        head, ended, body = self.reply.partition(b"\r\n\r\n")
        if not ended or len(body) < int(LENGTH.search(head)[1]):
            return
        now = perf_counter()
        if not head.startswith(b"HTTP/1.1 200"):
            self.done.set_exception(RuntimeError(self.reply.decode()))
        elif now < self.until and len(self.latencies) < self.most:
            self.latencies.append(now - self.sent)
            self.send()
        else:
            self.done.set_result(None)
            self.transport.close()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_exception(error or ConnectionError("the server hung up"))


def load(port, bodies, streams, seconds, connections, keyed=False, requests=inf, route="predict"):
    """The latencies of up to `requests` answered within `seconds`, each to a random stream."""

    def request():
        body = random.choice(bodies)
        key = b"idempotency-key: %x\r\n" % random.getrandbits(128) if keyed else b""
        return HEAD % (random.randrange(streams), route.encode(), len(body), key) + body

    async def run():
        latencies, until = [], perf_counter() + seconds
        clients = [Client(request, latencies, until, requests) for _ in range(connections)]
        connect = asyncio.get_running_loop().create_connection
        await asyncio.gather(*(connect(lambda c=c: c, "127.0.0.1", port) for c in clients))
        await asyncio.gather(*(client.done for client in clients))
        return latencies

    return uvloop.run(run())
