"""Lists renamed copies of a real PyTorchJob and its pod, managed fields and all, as a cluster with many jobs would."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support import kubernetes as bed
from tests.support.kubernetes.users import User, write_kubeconfig

NAME = "model-job"


@cache
def _models() -> tuple[bed.Cluster, dict[str, str]]:
    with bed.Cluster() as cluster, bed.Sandbox(cluster, "research") as kube:
        bed.node(kube)
        job = bed.pytorch_job(kube, NAME, pods=1, master=False, labels={"user": "li"})
        [pod] = job.run()
        models = {"running job": job.read(), "running pod": pod.read()}
        pod.exit(1)
        models |= {"failed job": job.mark("Failed").read(), "failed pod": pod.read()}
        models["/apis"] = kube.api.send("GET", "/apis")
        paths = [f"/apis/{group['preferredVersion']['groupVersion']}" for group in models["/apis"]["groups"]]
        models |= {path: kube.api.send("GET", path) for path in paths}
    return cluster, {name: json.dumps(model, separators=(",", ":")) for name, model in models.items()}


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        self.server.requests.append(self.path)
        content = (_models()[1].get(address.path) or self._page(address.path, dict(parse_qsl(address.query)))).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _page(self, path: str, query: dict[str, str]) -> str:
        kind = {"pytorchjobs": "job", "pods": "pod"}.get(path.rpartition("/")[2])
        selected = "failed" if "!=Running" in query.get("fieldSelector", "") else "running"
        listed = [(n, state) for n, state in self.server.jobs if kind == "job" or (kind and state == selected)]
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", 0))
        items = (_models()[1][f"{state} {kind}"].replace(NAME, f"job-{n}") for n, state in listed[start:end])
        return f'{{"metadata":{{"continue":"{end if end < len(listed) else ""}"}},"items":[{",".join(items)}]}}'

    def log_message(self, *arguments: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(running: list[bool]) -> Iterator[tuple[dict[str, str], list[str]]]:
    """A job for each of `running`. Yields the environment that leads to it, and the requests that it has had."""
    cluster, _ = _models()
    with _Server(("127.0.0.1", 0), _Handler) as server, tempfile.TemporaryDirectory() as home:
        server.jobs, server.requests = list(enumerate("running" if runs else "failed" for runs in running)), []
        url = f"http://127.0.0.1:{server.server_port}"
        path = write_kubeconfig(Path(home, "kubeconfig"), cluster, User("", {}), "research", server=url)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"KUBECONFIG": str(path)}, server.requests
        finally:
            server.shutdown()
