"""The stand-in's HTTP side: signatures, the request log and injected failures."""

import hashlib
import hmac
import json
import math
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote

from tests.support.pai.api import Api, RefusedError

KEY_ID = "standin-key-id"
SECRET = "standin-key-secret"
REGION = "cn-hangzhou"

_AUTHORIZATION = re.compile(r"ACS3-HMAC-SHA256 Credential=(.+),SignedHeaders=(.+),Signature=(.+)")
_MUST_BE_SIGNED = {
    "host",
    "x-acs-action",
    "x-acs-version",
    "x-acs-date",
    "x-acs-signature-nonce",
    "x-acs-content-sha256",
}


@dataclass
class Received:
    method: str
    action: str
    path: str
    query: dict
    headers: dict


@dataclass
class Answer:
    """A reply to send in place of the real one: `body` is JSON data, or bytes to send as they are.

    `manner` is "stall" to send nothing, "trickle" to send without end, or "reset" to hang up.
    """

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    manner: str | None = None


@dataclass
class _Injection:
    action: str
    pod: str | None
    answer: object
    times: float


class StandIn(Api):
    """Both products on one loopback port, for the length of a `with` block."""

    def __init__(self):
        super().__init__()
        self.keys = {KEY_ID: SECRET}
        # The STS token that requests must carry, if any.
        self.token = None
        self.requests = []
        self.closing = threading.Event()
        self._injections = []
        self._nonces = set()
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def env(self):
        return environment(self.address)

    def calls(self, action):
        return [request for request in self.requests if request.action == action]

    def inject(self, action, answer, *, pod=None, times=math.inf):
        """Sends `answer` for an action, or for all with "*"; only for one `pod`, such as "worker-0", if given.

        `answer` can be a function of the request that returns an Answer, or None to let the request through.
        """
        self._injections.append(_Injection(action, pod, answer, times))

    def refuse(self, action, status, code, message="", *, pod=None, times=math.inf, headers=None, **fields):
        """Injects an error in the API's format. `fields` join its body."""
        self.inject(action, Answer(status, _error(code, message) | fields, headers or {}), pod=pod, times=times)

    def respond(self, request):
        try:
            with self._lock:
                self.requests.append(request)
                self._authenticate(request)
                injected = self._injected(request)
            if answer := injected(request) if callable(injected) else injected:
                return answer
            body = self.answer(request.action, request.headers["x-acs-version"], request.path, request.query)
        except RefusedError as refusal:
            return Answer(refusal.args[0], _error(*refusal.args[1:]))
        return Answer(200, body | {"RequestID" if "Sanity" in request.action else "RequestId": "synthetic"})

    def _injected(self, request):
        for injection in self._injections:
            for_pod = injection.pod is None or f"-{injection.pod}/" in request.path
            if injection.action in ("*", request.action) and for_pod and injection.times > 0:
                injection.times -= 1
                return injection.answer
        return None

    def _authenticate(self, request):
        """Written apart from the product's signer, and checked against the official SDK."""
        headers = request.headers
        found = _AUTHORIZATION.fullmatch(headers.get("authorization", ""))
        if not found or not set(found[2].split(";")) >= _MUST_BE_SIGNED | {
            n for n in headers if n.startswith("x-acs-")
        }:
            raise RefusedError(400, "IncompleteSignature", "The request signature does not conform to the standard.")
        key_id, names, signature = found.groups()
        if key_id not in self.keys:
            raise RefusedError(404, "InvalidAccessKeyId.NotFound", "Specified access key is not found.")
        query = "&".join(f"{name}={quote(request.query[name], safe='~')}" for name in sorted(request.query))
        block = [f"{name}:{headers[name].strip()}" for name in names.split(";")]
        canonical = "\n".join([request.method, request.path, query, *block, "", names, hashlib.sha256().hexdigest()])
        to_sign = "ACS3-HMAC-SHA256\n" + hashlib.sha256(canonical.encode()).hexdigest()
        if signature != hmac.digest(self.keys[key_id].encode(), to_sign.encode(), "sha256").hex():
            raise RefusedError(400, "SignatureDoesNotMatch", f"The server's canonical request is [{canonical}]")
        if headers.get("x-acs-security-token") != self.token:
            raise RefusedError(400, "InvalidSecurityToken.Expired", "Specified SecurityToken is expired.")
        if headers["x-acs-signature-nonce"] in self._nonces:
            raise RefusedError(400, "SignatureNonceUsed", "Specified signature nonce was used already.")
        self._nonces.add(headers["x-acs-signature-nonce"])


def environment(address):
    """The environment variables that point trainsleuth at a stand-in."""
    return {
        "TRAINSLEUTH_PAI_DLC_ENDPOINT": f"http://{address}",
        "TRAINSLEUTH_PAI_STUDIO_ENDPOINT": f"http://{address}",
        "ALIBABA_CLOUD_ACCESS_KEY_ID": KEY_ID,
        "ALIBABA_CLOUD_ACCESS_KEY_SECRET": SECRET,
        "ALIBABA_CLOUD_REGION_ID": REGION,
    }


def _error(code, message):
    return {"Code": code, "Message": message, "RequestId": "synthetic"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # The client hangs up on replies that are too slow or too large.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        stand_in = self.server.stand_in
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.command, headers.get("x-acs-action", ""), path, dict(parse_qsl(query)), headers)
        answer = stand_in.respond(request)
        self.close_connection = answer.manner is not None
        if answer.manner == "stall":
            stand_in.closing.wait()
        elif answer.manner == "trickle":
            self._begin(answer, 10**6)
            while not stand_in.closing.wait(0.01):
                self.wfile.write(b" ")
        elif answer.manner != "reset":
            body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
            self._begin(answer, len(body))
            self.wfile.write(body)

    # Logged like any other request, so that a test would see a write.
    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _begin(self, answer, length):
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": length, **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        """Requests are in `StandIn.requests` instead."""
