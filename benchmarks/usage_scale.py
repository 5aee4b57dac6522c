"""Measures `trainsleuth usage` on thousands of jobs, against the stand-ins on loopback.

Usage: python -m benchmarks.usage_scale [--sizes 2000 20000] [--platforms pai kubernetes siflow]

The command runs as a process of its own, so its CPU time is all that it adds to the API's time: starting up, parsing,
redaction, analysis and output. A twentieth of the jobs run, and half of the others were idle tasks.
On Kubernetes each job has one pod and none is idle. `make test` installs the control plane that makes their model.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks import kubernetes_copies
from tests.support import pai, siflow

COMMAND = [Path(sys.executable).with_name("trainsleuth"), "usage"]


def jobs(size: int, now: datetime):
    """Each job's number, user, whether it runs, whether it is idle, whether it was preempted, and its creation."""
    chance = random.Random(1)
    for number in range(size):
        runs, idle = number % 20 == 0, number % 2 == 1
        created = now - timedelta(hours=chance.uniform(3, 700 if runs else 160))
        yield number, f"user-{chance.randrange(200)}", runs, idle, idle and chance.random() < 0.4, created


class QuickPai(pai.StandIn):
    """Selects and sorts once for each listing. Doing so for every page would outlast the command's deadline."""

    def __init__(self):
        super().__init__()
        self._selected, self._selecting = {}, threading.Lock()

    def _list_jobs(self, query):
        unpaged = {name: value for name, value in query.items() if not name.startswith("Page")}
        with self._selecting:
            if (key := json.dumps(unpaged)) not in self._selected:
                with patch.object(self, "_page", lambda _, name, jobs: {name: jobs}):
                    self._selected[key] = super()._list_jobs(unpaged)["Jobs"]
            return self._page(query, "Jobs", self._selected[key])


def fill_pai(stand_in: pai.StandIn, size: int) -> None:
    for number, user, runs, idle, preempted, created in jobs(size, stand_in.now):
        status = "Running" if runs else "Failed" if preempted else "Succeeded"
        options = {"job_id": f"dlc{number:013}", "created": created, "DisplayName": f"run-{number}"}
        job = stand_in.add(pai.make_job(status, quota=pai.QUOTA_ID, **options)).owned_by(user)
        if runs:
            is_low = number % 200 == 0
            job.utilisation(None, stand_in.now, 3 if is_low else 80, cpu=40, hours=72 if is_low else 1)
        if idle:
            job.on_idle_resources()
        if preempted:
            job.preempted()
    stand_in.add(pai.make_quota())


def fill_siflow(stand_in: siflow.StandIn, size: int) -> None:
    for number, user, runs, idle, preempted, created in jobs(size, stand_in.now):
        status = "Running" if runs else "Failed" if preempted else "Succeeded"
        times = {"created": created, "started": created + timedelta(minutes=5)}
        times |= {} if runs else {"ended": created + timedelta(hours=2)}
        fields = {"owner": user, "guarantee": not idle, "statusMsg": siflow.PREEMPTED if preempted else ""}
        stand_in.add(siflow.make_task(status, number, name=f"run-{number}", **times, **fields))


@contextmanager
def filled(make, fill, size: int):
    with make() as stand_in:
        stand_in.now = datetime.now(UTC)
        fill(stand_in, size)
        yield stand_in.env(), stand_in.requests


PLATFORMS = {
    "pai": partial(filled, QuickPai, fill_pai),
    "kubernetes": lambda size: kubernetes_copies.serving([runs for _, _, runs, *_ in jobs(size, datetime.now(UTC))]),
    "siflow": partial(filled, siflow.StandIn, fill_siflow),
}


def measure(arguments: list[str], environment: dict[str, str]) -> tuple[str, float, float]:
    """The output, the CPU seconds and the peak megabytes."""
    # Through a small parent, because a process inherits the peak memory of the one that starts it.
    report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    report += "u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss / 1000)"
    command = [sys.executable, "-c", report, *COMMAND, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, megabytes = map(float, figures.split())
    return output, seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--platforms", nargs="+", choices=PLATFORMS, default=list(PLATFORMS))
    options = parser.parse_args()
    print("| Platform | Jobs | Read | Requests | Report: CPU s | MB | Characters | JSON and HTML: CPU s | MB | Load |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    for platform in options.platforms:
        for size in options.sizes:
            with PLATFORMS[platform](size) as (environment, requests), tempfile.TemporaryDirectory() as folder:
                report, seconds, megabytes = measure(["--platform", platform], environment)
                brief = f"{len(requests)} | {seconds:.2f} | {megabytes:.0f} | {len(report)}"
                everything = ["--platform", platform, "--json", "--html", f"{folder}/usage.html"]
                data, seconds, megabytes = measure(everything, environment)
            row = f"{json.loads(data)['listed']} | {brief} | {seconds:.2f} | {megabytes:.0f} | {os.getloadavg()[0]:.1f}"
            print(f"| {platform} | {size} | {row} |", flush=True)


if __name__ == "__main__":
    main()
