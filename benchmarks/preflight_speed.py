"""Times `trainsleuth preflight` as a user runs it, start-up included. A typical one should take under 2 s.

Usage: python -m benchmarks.preflight_speed
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.support.preflight import Files, job_with, node, pod, save, task

RUNS = 5


def with_a_full_config(files):
    """RLinf's own examples compose to some 300 values, 30 of them interpolated."""
    for group in ("env", "model", "engine"):
        values = {f"key{index}": index for index in range(90)}
        values |= {f"path{index}": f"${{runner.logger.log_path}}/{index}" for index in range(10)}
        save(files.folder / f"config/{group}/default.yaml", values)
    return files.change({"config/defaults": [f"{group}/default@more.{group}" for group in ("env", "model", "engine")]})


def typical(folder):
    files = with_a_full_config(Files(folder))
    files.nodes += [node(f"spare{index}", "spare") for index in range(47)]
    return files.arguments()


def large(folder):
    files = with_a_full_config(Files(folder))
    files.job = job_with(task("actor", head=True), task("rollout", replicas=512, role="Rollout"))
    files.nodes = [node("head", "actor"), *(node(f"n{index}", "rollout") for index in range(1999))]
    ranks = {"config/cluster/num_nodes": 513, "groups/1/node_ranks": "1-512", "places/rollout,env/placement": "all"}
    return files.change(ranks | {"config/env/train/total_num_envs": 16384}).arguments()


def many_tasks(folder, are_alike=True):
    files = with_a_full_config(Files(folder))
    others = [task(f"rollout{index}", role="Rollout", selector={"pool": "rollout"}) for index in range(199)]
    files.job = job_with(task("actor", head=True), *others)
    files.nodes = [node("head", "actor"), *(node(f"n{index}", "rollout") for index in range(1999))]
    for index in () if are_alike else range(1, 200):
        files.change({f"job/spec/tasks/{index}/main/resources/requests/memory": f"{index}Gi"})
    ranks = {"config/cluster/num_nodes": 200, "groups/1/node_ranks": "1-199", "places/rollout,env/placement": "all"}
    return files.change(ranks | {"config/env/train/total_num_envs": 199 * 32}).arguments()


def manifest(folder):
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "llm"}, "spec": {"template": {"spec": pod()}}}
    return [save(folder / "job.yaml", job)]


def timed(arguments):
    """Seconds by the clock, and of CPU time."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "trainsleuth", "preflight", *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


CASES = {
    "RLark Job of 3 pods, with its config and 50 nodes": typical,
    "RLark Job of 513 pods, with its config and 2,000 nodes": large,
    "RLark Job of 200 tasks that ask for the same, and 2,000 nodes": many_tasks,
    "RLark Job of 200 tasks that all differ, and 2,000 nodes": partial(many_tasks, are_alike=False),
    "Kubernetes Job alone": manifest,
}

if __name__ == "__main__":
    print(f"| median of {RUNS} | seconds | CPU seconds |\n|---|---|---|")
    for name, build in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            arguments = build(Path(folder))
            seconds, cpu = map(statistics.median, zip(*(timed(arguments) for _ in range(RUNS)), strict=True))
        print(f"| {name} | {seconds:.2f} | {cpu:.2f} |")
