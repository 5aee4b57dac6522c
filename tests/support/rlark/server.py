"""The gateway's routes, with a database (`offset` and `total`) or without (`continue`)."""

import json
import re
import threading
from base64 import urlsafe_b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.rlark.objects import Job, ago, task

_GROUP = "/api/v1/rlinf.io/v1alpha1"
_IN_DATABASE = ("jobs", "tasks", "nodes")
ACCESS_KEY_ID = "storage-key-id-0001"


class StandIn:
    def __init__(self, *, database=False, tls=None):
        self.database = database
        self.jobs, self.nodes, self.domains = [], [], []
        # A header that a proxy in front of it demands, as (name, value).
        self.required_header = None
        # Clusters whose agent is down.
        self.cut_off = set()
        # Each as (method, path, query, headers), and those that are none of the routes below.
        self.requests, self.strays = [], []
        self._tls = tls

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def env(self):
        return {"TRAINSLEUTH_RLARK_ENDPOINT": self.url}

    def add_job(self, *tasks, name="pick-place", created=None, **options):
        tasks = list(tasks) or [task("actor", head=True), task("env", replicas=2)]
        self.jobs.append(Job(name, tasks, self.nodes, created=created or ago(minutes=20), **options))
        return self.jobs[-1]

    def node_of(self, pod):
        return next(node for node in self.nodes if node["metadata"]["name"] == pod.node)

    def answer(self, method, target, headers):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        self.requests.append((method, path, query, headers))
        if self.required_header and headers.get(self.required_header[0]) != self.required_header[1]:
            return 401, {"message": f"not accepted: {headers.get(self.required_header[0])}"}
        routes = {
            _GROUP + "/(jobs|tasks|pods|nodes|domains)": self._list,
            _GROUP + r"/(jobs|nodes)/(\w[\w.-]*)": self._get,
            _GROUP + r"/jobs/(\w[\w.-]*)/logs": self._logs,
            _GROUP + r"/pods/(\w[\w.-]*)/events": self._events,
            "/api/v1/storage/storageclass": self._storage_classes,
            "/api/v1/image-registries": lambda query: (200, [{"name": "team", "registry": "registry.example.com"}]),
        }
        for pattern, handle in routes.items():
            if method == "GET" and (match := re.fullmatch(pattern, path)):
                return handle(*match.groups(), query)
        self.strays.append((method, target))
        return 404, b"404 page not found"

    def _objects(self, resource, query):
        objects = {
            "jobs": lambda: [job.wire() for job in self.jobs],
            "tasks": lambda: [each for job in self.jobs for each in job.task_wires()],
            "pods": lambda: [pod.wire() for job in self.jobs for pod in job.pods],
            "nodes": lambda: self.nodes,
            "domains": lambda: [{"metadata": {"name": name}} for name in self.domains],
        }[resource]()
        key, _, value = query.get("labelSelector", "").partition("=")
        objects = [each for each in objects if not key or each["metadata"].get("labels", {}).get(key) == value]
        return [each for each in objects if query.get("namespace") in (None, each["metadata"].get("namespace"))]

    def _list(self, resource, query):
        objects = self._objects(resource, query)
        limit = int(query.get("limit", len(objects)))
        if self.database and resource in _IN_DATABASE:
            return 200, {"items": objects[int(query.get("offset", 0)) :][:limit], "total": len(objects)}
        start = json.loads(urlsafe_b64decode(query["continue"]))["start"] if "continue" in query else 0
        token = urlsafe_b64encode(json.dumps({"v": "meta.k8s.io/v1", "start": start + limit}).encode()).decode()
        metadata = {"continue": token} if start + limit < len(objects) else {}
        return 200, {"metadata": metadata, "items": objects[start:][:limit]}

    def _get(self, resource, name, query):
        found = [each for each in self._objects(resource, query) if each["metadata"]["name"] == name]
        missing = "not found" if self.database else f'{resource}.rlinf.io "{name}" not found'
        return (200, found[0]) if found else (404, {"error": missing})

    def _logs(self, name, query):
        pods = [pod for job in self.jobs if job.name == name for pod in job.pods]
        return 200, {
            "pods": [{"podName": pod.name, "phase": pod.phase, "logs": self._log(pod)} for pod in pods] or None
        }

    def _log(self, pod):
        if pod.phase == "Pending":
            return "pod is Pending, no logs available"
        error = (
            "server proxy returned HTTP 502: agent is not connected" if pod.cluster in self.cut_off else pod.log_error
        )
        return f"error fetching logs: {error}" if error else "".join(f"{line}\n" for line in pod.log[-1000:])

    def _events(self, uid, query):
        pod = next((pod for job in self.jobs for pod in job.pods if pod.uid == uid), None)
        if pod is None:
            return 404, {"error": f"pod {uid} not found"}
        return (
            (502, {"error": "agent returned HTTP 502"})
            if pod.cluster in self.cut_off
            else (200, {"events": pod.events})
        )

    def _storage_classes(self, query):
        oss = {"name": "oss", "clusters": ["cloud"], "bucket": "results", "accessKeyId": ACCESS_KEY_ID}
        return 200, {"success": True, "data": {"oss": oss}}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A client hangs up on a certificate that it does not trust."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, body = self.server.stand_in.answer(self.command, self.path, headers)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass
