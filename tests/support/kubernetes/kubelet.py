"""A stand-in for the one route of a kubelet that the API server proxies pod logs to."""

import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.kubernetes.kinds import path_of

_WAITING_WORDS = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}


class _NoLogError(Exception):
    pass


class Kubelet:
    """Serves every node. As in a real kubelet, the pod's status decides which container's log a request gets."""

    def __init__(self, api, certificate):
        self._api = api
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(self._tls)
        # By container id: a list of (time, line), or None once the runtime has removed the container.
        self.logs = {}

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.socket = self._tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.kubelet = self
        self.port = self._server.server_port
        # Held but never listened on, so it refuses connections and nothing else can take it.
        self._dead = socket.socket()
        self._dead.bind(("127.0.0.1", 0))
        self.dead_port = self._dead.getsockname()[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        self._dead.close()

    def answer(self, namespace, name, container, query):
        pod = self._api.find(f"{path_of('Pod', namespace)}/{name}")
        if pod is None:
            return 404, f'pod "{name}" does not exist'.encode()
        try:
            container_id = _container_id(pod, container, query.get("previous") == "true")
        except _NoLogError as error:
            return 400, str(error).encode()
        lines = self.logs.get(container_id, [])
        if lines is None:
            # A kubelet has sent its 200 by the time it finds out, so the error arrives as if it were the log.
            return 200, f"unable to retrieve container logs for {container_id}".encode()
        return 200, _select(lines, query)


def _container_id(pod, container, previous):
    statuses = pod["status"].get("containerStatuses", []) + pod["status"].get("initContainerStatuses", [])
    status = next((each for each in statuses if each["name"] == container), None)
    subject = f'container "{container}" in pod "{pod["metadata"]["name"]}"'
    if status is None:
        raise _NoLogError(f"{subject} is not available")
    state, last = status["state"], status["lastState"].get("terminated", {})
    if previous:
        found, problem = last.get("containerID"), f"previous terminated {subject} not found"
    elif "running" in state:
        return status["containerID"]
    elif "terminated" in state or last:
        found = state.get("terminated", {}).get("containerID") or last.get("containerID")
        problem = f"{subject} is terminated"
    else:
        reason = state["waiting"]["reason"]
        found, problem = None, f"{subject} is waiting to start: {_WAITING_WORDS.get(reason, reason)}"
    if not found:
        raise _NoLogError(problem)
    return found


def _select(lines, query):
    """The tail is taken first and the byte limit last, so a limit drops the newest lines and can split one."""
    if "tailLines" in query:
        lines = lines[max(0, len(lines) - int(query["tailLines"])) :]
    since = datetime.min.replace(tzinfo=UTC)
    if "sinceTime" in query:
        since = datetime.fromisoformat(query["sinceTime"])
    if "sinceSeconds" in query:
        since = datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"]))
    prefix = "%Y-%m-%dT%H:%M:%S.%f000Z " if query.get("timestamps") == "true" else ""
    body = b"".join(time.strftime(prefix).encode() + line + b"\n" for time, line in lines if time >= since)
    return body[: int(query["limitBytes"])] if "limitBytes" in query else body


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # The API server hangs up whenever its own client does.
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def do_GET(self):
        address = urlsplit(self.path)
        match address.path.split("/"):
            case ["", "containerLogs", namespace, pod, container]:
                status, body = self.server.kubelet.answer(namespace, pod, container, dict(parse_qsl(address.query)))
            case _:
                status, body = 404, b"404 page not found\n"
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
