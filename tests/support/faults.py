"""A loopback proxy that injects faults in front of any stand-in. It keeps the Host header, so signatures hold.

    with FaultProxy(f"http://{pai.address}") as proxy:       # point the product at proxy.url
        proxy.flaky(0.2, seed=1)                             # a fifth of all requests fail in passing ways
        proxy.inject(faults.stall, "worker-3/logs")          # a regex searched in the path and query
        proxy.inject(faults.status(401, {...}), after=20)    # a token that expires midway; see also `when`
        proxy.inject(faults.status(404, {...}), "worker-3/") # a pod that vanishes
        proxy.inject(faults.repeated(), "/jobs[?]")          # every page is the first
        ...  # run the product, then look at proxy.requests and proxy.injected

    with FaultProxy(kube.cluster.url, authority=kube.cluster.authority) as proxy:
        kube.sign_in(users.viewer(kube), server=proxy.url)   # a token: a client certificate ends at the proxy

A fault is a function of the request and of `forward`, which gets the real reply. It returns the reply to send.
"""

import http.client
import itertools
import json
import math
import random
import re
import socket
import ssl
import struct
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_SET_BY_THE_PROXY = ("connection", "content-length", "transfer-encoding", "date", "server")


@dataclass
class Request:
    method: str
    # The path and the query, as sent.
    target: str
    headers: dict


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    # "reset", "stall", "trickle", "flood" or "cut", when it is not to arrive whole.
    manner: str | None = None


def status(code, body=b"", headers=None):
    """Answers in the stand-in's place. `body` is bytes, or data to send as JSON."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return lambda request, forward: Reply(code, content, headers or {})


throttle = status(429)
unavailable = status(503, b"upstream connect error or disconnect/reset before headers")
bad_gateway = status(502, b"<html><body><h1>502 Bad Gateway</h1></body></html>")
login_page = status(200, b"<html><body>Sign in</body></html>", {"Content-Type": "text/html"})


def reset(request, forward):
    return Reply(manner="reset")


def stall(request, forward):
    return Reply(manner="stall")


def trickle(request, forward):
    """A space every 10 ms, without end."""
    return Reply(manner="trickle")


def oversized(request, forward):
    """As fast as it is read, without end."""
    return Reply(manner="flood")


def cut(request, forward):
    """The connection ends halfway through the real reply."""
    return replace(forward(), manner="cut")


def malformed(request, forward):
    """Half of the real reply, sent as if it were whole. No client can tell this of plain text."""
    reply = forward()
    return replace(reply, body=reply.body[: len(reply.body) // 2])


def edited(change):
    """Sends `change(data, n)` for the JSON of the n-th reply, from 0. With fresh ids, it makes pages never end."""
    count = itertools.count()

    def fault(request, forward):
        reply = forward()
        if reply.status != 200:
            return reply
        return replace(reply, body=json.dumps(change(json.loads(reply.body), next(count))).encode())

    return fault


def repeated():
    """Answers every request as the first was answered."""
    replies = []

    def fault(request, forward):
        if not replies:
            replies.append(forward())
        return replies[0]

    return fault


def when(action):
    """No fault in itself: calls `action()`, say to expire a token or delete a pod, and lets the request through."""

    def fault(request, forward):
        action()
        return forward()

    return fault


# Those that a second try gets past at once. A stall does too, but costs a timeout.
PASSING = (throttle, unavailable, bad_gateway, reset, cut)


@dataclass
class _Rule:
    faults: tuple
    match: object
    after: int = 0
    times: float = math.inf
    rate: float = 1
    seed: int = 0

    def choose(self, request, repeat):
        if not (self.match(request) if callable(self.match) else re.search(self.match, request.target)):
            return None
        self.after -= 1
        # Seeded by the request and not by its turn, so that a test does not depend on the order of arrival.
        chance = random.Random(f"{self.seed} {request.target} {repeat}")
        if self.after >= 0 or self.times <= 0 or chance.random() >= self.rate:
            return None
        self.times -= 1
        return chance.choice(self.faults)


class FaultProxy:
    """Serves TLS when it is given the `trustme.CA` that signed the upstream's certificate."""

    def __init__(self, upstream, authority=None):
        self.upstream = urlsplit(upstream)
        assert self.upstream.hostname in ("127.0.0.1", "localhost"), "tests talk to loopback only"
        self.requests = []
        # The requests that met a fault.
        self.injected = []
        self.closing = threading.Event()
        self.serving_tls = self.upstream_tls = None
        self._rules = []
        self._repeats = Counter()
        self._lock = threading.Lock()
        if authority:
            self.serving_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(self.serving_tls)
            self.upstream_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            authority.configure_trust(self.upstream_tls)

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if self.serving_tls else 'http'}://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def inject(self, fault, match="", *, after=0, times=math.inf):
        """`match` is a regex or a function of the request. The first `after` matches pass. The oldest rule wins."""
        self._rules.append(_Rule((fault,), match, after, times))

    def flaky(self, rate=0.2, *, seed=0, faults=PASSING, match=""):
        self._rules.append(_Rule(tuple(faults), match, rate=rate, seed=seed))

    def clear(self):
        self._rules.clear()

    def fault_for(self, request):
        with self._lock:
            self.requests.append(request)
            self._repeats[request.target] += 1
            chosen = (rule.choose(request, self._repeats[request.target]) for rule in self._rules)
            if fault := next(filter(None, chosen), None):
                self.injected.append(request)
            return fault


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def finish_request(self, request, client_address):
        # The client hangs up on replies that are too slow or too large.
        with suppress(OSError):
            tls = self.proxy.serving_tls
            with tls.wrap_socket(request, server_side=True) if tls else request as connection:
                super().finish_request(connection, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        proxy = self.server.proxy
        if proxy.upstream_tls:
            self._upstream = http.client.HTTPSConnection(proxy.upstream.netloc, context=proxy.upstream_tls)
        else:
            self._upstream = http.client.HTTPConnection(proxy.upstream.netloc)

    def finish(self):
        self._upstream.close()
        super().finish()

    def do_GET(self):
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        fault = self.server.proxy.fault_for(request)
        self._send(fault(request, lambda: self._forward(request)) if fault else self._forward(request))

    # Logged like any other request, so that a test would see a write.
    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _forward(self, request):
        try:
            self._upstream.request(request.method, request.target, headers=request.headers)
            reply = self._upstream.getresponse()
            headers = {name: value for name, value in reply.getheaders() if name.lower() not in _SET_BY_THE_PROXY}
            return Reply(reply.status, reply.read(), headers)
        except (OSError, http.client.HTTPException):
            return Reply(manner="reset")

    def _send(self, reply):
        closing = self.server.proxy.closing
        self.close_connection = reply.manner is not None
        if reply.manner == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif reply.manner == "stall":
            closing.wait()
        elif reply.manner in ("trickle", "flood"):
            self._begin(reply, 2**40)
            pause, piece = (0.01, b" ") if reply.manner == "trickle" else (0, b" " * 2**20)
            while not closing.wait(pause):
                self.wfile.write(piece)
        elif reply.manner == "cut":
            self._begin(reply, len(reply.body) + 1)
            self.wfile.write(reply.body[: len(reply.body) // 2])
        else:
            self._begin(reply, len(reply.body))
            self.wfile.write(reply.body)

    def _begin(self, reply, length):
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        """Requests are in `FaultProxy.requests` instead."""
