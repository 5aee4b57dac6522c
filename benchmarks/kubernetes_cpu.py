"""Measures the CPU time of usage over many jobs, and of diagnosing a job of many pods, on Kubernetes.

Usage: python -m benchmarks.kubernetes_cpu [--jobs 2000 20000] [--pods 125 1250] [--profile]

One PyTorchJob and its pod are made in the real control plane, managed fields and all. Another process serves renamed
copies of them, so that the time is trainsleuth's own. Each job has one pod; a fifth run, and the others have ended.
"""

import argparse
import cProfile
import gc
import json
import multiprocessing
import os
import pstats
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support import kubernetes as bed
from tests.support.kubernetes.calls import GPU_OOM, PEER_LOST, ago, ask
from tests.support.kubernetes.users import User, write_kubeconfig
from trainsleuth.catalog.matcher import bundled_matcher
from trainsleuth.model.usage import UsageQuery
from trainsleuth.operations.diagnose import diagnose_job
from trainsleuth.platforms.base import Platform, Target

NAME = "model-job"


def make_models(cluster: bed.Cluster) -> dict[str, str]:
    with bed.Sandbox(cluster, "research") as kube:
        bed.node(kube)
        job = bed.pytorch_job(kube, NAME, pods=1, master=False, labels={"user": "li"})
        [pod] = job.run()
        models = {"running job": job.read(), "running pod": pod.read()}
        pod.exit(1)
        models |= {"failed job": job.mark("Failed").read(), "failed pod": pod.read()}
        models |= {path: kube.api.send("GET", path) for path in ("/apis", "/apis/kubeflow.org/v1")}
    return {name: json.dumps(model, separators=(",", ":")) for name, model in models.items()}


def many_jobs(models: dict[str, str], count: int, path: str, query: dict[str, str]) -> list[str] | str | None:
    def copies(kind: str, *states: str) -> list[str]:
        named = ((f"job-{number}", "failed" if number % 5 else "running") for number in range(count))
        return [models[f"{state} {kind}"].replace(NAME, name) for name, state in named if state in states]

    if path.endswith("/pytorchjobs"):
        return copies("job", "running", "failed")
    if path.endswith("/pods"):
        return copies("pod", "failed" if "!=Running" in query.get("fieldSelector", "") else "running")
    return []


def large_job(models: dict[str, str], count: int, path: str, query: dict[str, str]) -> list[str] | str | None:
    if path.endswith(f"/pytorchjobs/{NAME}"):
        return models["failed job"].replace('"replicas":1,', f'"replicas":{count},')
    if path.endswith("/pods"):
        pod = models["failed pod"]
        return [pod.replace("worker-0", f"worker-{n}").replace('index":"0"', f'index":"{n}"') for n in range(count)]
    if path.endswith("/log"):
        return GPU_OOM if f"worker-{count // 2}/" in path else PEER_LOST
    return [] if "limit" in query else None


def serve(server: ThreadingHTTPServer, models: dict[str, str], answer: Callable) -> None:
    listings = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            address = urlsplit(self.path)
            query = dict(parse_qsl(address.query))
            start, key = int(query.get("continue", 0)), (address.path, query.get("fieldSelector"))
            body = listings[key] = listings.get(key) or models.get(address.path) or answer(address.path, query)
            if isinstance(body, list):
                end = start + int(query.get("limit", 0))
                token, items = end if end < len(body) else "", ",".join(body[start:end])
                body = f'{{"metadata":{{"continue":"{token}"}},"items":[{items}]}}'
            content = (body or "404 page not found").encode()
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments: object) -> None:
            pass

    server.RequestHandlerClass, server.handle_error = Handler, lambda *arguments: None
    server.serve_forever()


@contextmanager
def serving(cluster: bed.Cluster, models: dict[str, str], answer: Callable) -> Iterator[None]:
    ThreadingHTTPServer.request_queue_size = 256
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server, tempfile.TemporaryDirectory() as home:
        path, url = Path(home, "kubeconfig"), f"http://127.0.0.1:{server.server_port}"
        os.environ["KUBECONFIG"] = str(write_kubeconfig(path, cluster, User("", {}), "research", server=url))
        process = multiprocessing.get_context("fork").Process(target=serve, args=(server, models, answer), daemon=True)
        process.start()
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="*", default=[2000, 20_000])
    parser.add_argument("--pods", type=int, nargs="*", default=[125, 1250])
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    with bed.Cluster() as cluster:
        models = make_models(cluster)
    models |= {
        f"/apis/{each['preferredVersion']['groupVersion']}": "{}" for each in json.loads(models["/apis"])["groups"]
    } | models
    matcher = bundled_matcher()
    # As the command sets it.
    gc.freeze()
    gc.set_threshold(50_000)

    async def list_usage(platform: Platform) -> str:
        return f"{len((await platform.workloads(UsageQuery(since=ago(days=7)))).items):,} workloads"

    async def diagnose(platform: Platform) -> str:
        verdict = await diagnose_job(platform, matcher=matcher)
        return f"`{verdict.cause}` in {verdict.culprit.pod}"

    cases = [(f"usage, {count:,} jobs", many_jobs, count, list_usage) for count in options.jobs]
    cases += [(f"diagnosis, {count:,} pods", large_job, count, diagnose) for count in options.pods]
    print(f"A job is {len(models['failed job']):,} bytes, and a pod {len(models['failed pod']):,}.\n")
    print("| Case | Answer | CPU seconds |\n|---|---|---|")
    for name, answer, count, run in cases:
        with serving(cluster, models, partial(answer, models, count)):
            started = time.process_time()
            with cProfile.Profile() if options.profile else nullcontext() as profile:
                result = ask(run, Target(f"research/{NAME}"))
            print(f"| {name} | {result} | {time.process_time() - started:.2f} |", flush=True)
        if profile:
            pstats.Stats(profile).sort_stats("tottime").print_stats(20)


if __name__ == "__main__":
    main()
