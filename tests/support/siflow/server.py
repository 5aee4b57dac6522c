"""The stand-in's HTTP side. Like the real API, it stops a task on a GET; any unlisted request fails the test."""

import hashlib
import json
import posixpath
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from tests.support.siflow.tasks import NOW

KEY_ID = "standin-app-id"
SECRET = "standin-app-private"
REGION = "cn-shanghai"
CLUSTER = "hercules"

_PAGE = {"page", "pageSize"}
# Written apart from the product's list, with the parameters that the SDK sends.
_ROUTES = {
    "tasks": (r"/task-service/v1/tasks", {*_PAGE, "status", "name", "owners", "resourcePools", "isTaskAdmin"}),
    "task": (r"/task-service/v1/tasks/([0-9a-fA-F-]+)", set()),
    "pods": (r"/task-service/v1/tasks/([0-9a-fA-F-]+)/pods", set()),
    "quotas": (r"/resource-service/v1/instances", {"region", "cluster"}),
    "user_quotas": (r"/resource-service/v1/user-quota", {"id", "userName", "instanceQuotaId"}),
    "pool_usage": (r"/resource-service/v1/user-instances-pool", set()),
    "policies": (r"/resource-service/v1/node-blacklists", {*_PAGE, "onlyEnabled", "scope"}),
}


@dataclass
class Received:
    route: str | None
    target: str
    query: dict
    headers: dict


class StandIn:
    """For the length of a `with` block, which fails at its end if an unlisted route was asked for."""

    def __init__(self):
        self.now = NOW
        self.secret = SECRET
        self.caller, self.is_admin = "ana", True
        self.largest_page = 1000
        self.oldest_first = False
        self.latency = 0
        self.requests, self.unlisted = [], []
        self.clear()

    def clear(self):
        self.tasks, self._listings = {}, {}
        self.quotas, self.user_quotas, self.pool_usage, self.policies = [], [], [], []
        # By route: a status and a body to send in place of the answer.
        self.answers = {}

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        assert self.unlisted == []

    def env(self):
        """The environment variables that point trainsleuth here."""
        return {
            "TRAINSLEUTH_SIFLOW_ENDPOINT": f"{self.origin}/sfapi",
            "SIFLOW_ACCESS_KEY_ID": KEY_ID,
            "SIFLOW_ACCESS_KEY_SECRET": SECRET,
            "SIFLOW_REGION": REGION,
            "SIFLOW_CLUSTER": CLUSTER,
        }

    def add(self, task):
        self.tasks[task.id] = task
        self._listings = {}
        return task

    def refuse(self, route, status, message=""):
        self.answers[route] = status, {"status": False, "msg": message}

    def calls(self, route):
        return [request for request in self.requests if request.route == route]

    def respond(self, method, target, headers):
        time.sleep(self.latency)
        raw_path, _, text = target.partition("?")
        # As a lenient server reads it.
        path, query = posixpath.normpath(unquote(raw_path)).removeprefix("/sfapi"), dict(parse_qsl(text))
        fits = ((name, re.fullmatch(form, path)) for name, (form, names) in _ROUTES.items() if query.keys() <= names)
        route, found = next(((name, found) for name, found in fits if found and method == "GET"), (None, None))
        self.requests.append(Received(route, target, query, headers))
        if route is None:
            self.unlisted.append(f"{method} {target}")
            if (stop := re.fullmatch(r"/task-service/v1/tasks/stop/(.+)", path)) and stop[1] in self.tasks:
                self.tasks[stop[1]].record["status"] = "Stopped"
            return 404, {"status": False, "msg": "no such route"}
        if not self._is_signed(headers):
            return 401, {"status": False, "msg": f"invalid signature {headers.get('signature')} for {KEY_ID}"}
        if (headers.get("x-region"), headers.get("x-cluster")) != (REGION, CLUSTER):
            return 410, {"status": False, "msg": f'cluster "{headers.get("x-cluster")}" has been offline'}
        return self.answers.get(route) or self._answer(route, *found.groups(), **query)

    def _is_signed(self, headers):
        nonce, sent = headers.get("randstr", ""), headers.get("timestamp", "")
        return (
            headers.get("appid") == KEY_ID
            and re.fullmatch(r"[0-9]{10} [0-9]{10}", f"{nonce} {sent}")
            and abs(int(sent) - time.time()) < 300
            and headers.get("signature") == hashlib.sha256((self.secret + nonce + sent).encode()).hexdigest()
        )

    def _answer(self, route, uuid=None, page="1", pageSize="15", **query):
        if uuid and uuid not in self.tasks:
            return 200, {"status": False, "msg": "record not found"}
        if query.get("isTaskAdmin") and not self.is_admin:
            return 403, {"status": False, "msg": "no permission"}
        if route in ("tasks", "policies"):
            rows = self._listed(query) if route == "tasks" else _matching(self.policies, scope=query.get("scope"))
            size = min(int(pageSize), self.largest_page)
            shown = rows[(int(page) - 1) * size :][:size]
            shown = [task.row for task in shown] if route == "tasks" else shown
            return 200, {"status": True, "msg": "success", "rows": shown, "total": len(rows)}
        if uuid:
            data = self.tasks[uuid].record if route == "task" else self.tasks[uuid].pods
        else:
            data = _matching(getattr(self, route), instanceQuotaId=query.get("instanceQuotaId"))
        return 200, {"status": True, "msg": "success", "data": data}

    def _listed(self, query):
        """Kept for a large tenant only, so that a test can edit a record between two calls."""
        key = tuple(sorted(query.items()))
        if key not in self._listings or len(self.tasks) < 1000:
            owner = query.get("owners") if query.get("isTaskAdmin") else self.caller
            wanted = {"status": query.get("status"), "owner": owner, "resourcePool": query.get("resourcePools")}
            tasks = [
                task
                for task in self.tasks.values()
                if _matching([task.record], **wanted) and query.get("name", "").lower() in task.record["name"].lower()
            ]
            tasks.sort(key=lambda task: str(task.record["createTime"]), reverse=not self.oldest_first)
            self._listings[key] = tasks
        return self._listings[key]


def _matching(rows, **wanted):
    return [row for row in rows if all(value in (None, str(row.get(name))) for name, value in wanted.items())]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, data = self.server.stand_in.respond(self.command, self.path, headers)
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *arguments):
        """Requests are in `StandIn.requests` instead."""
