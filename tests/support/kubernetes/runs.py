"""A synthetic PyTorchJob around the logs of a recorded run."""

import re
from datetime import UTC, datetime, timedelta

from tests.support.kubernetes.kubeflow import pytorch_job
from tests.support.kubernetes.machines import nodes

_KUBELET_TIME = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+Z) ")
_OWN_TIME = re.compile(rb"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?")


def job_from_logs(kube, folder, state="Failed", *, exit_codes=None, ending=None, **options):
    """A Running, Failed or Succeeded job, with a node and a pod for each `*-master-0.log` or `*-worker-N.log`.

    The kubelet's times keep their distances, moved so that the last line was written at `ending`: by default just now.
    A file without such times has each line at the time it shows, or else with the line before it.
    In a failed job containers exit with 1, but for `exit_codes` such as {"worker-0": 137}; None keeps one running.
    `options` are `pytorch_job`'s.
    """
    logs = {"-".join(path.stem.split("-")[-2:]): _read(path) for path in sorted(folder.glob("*.log"))}
    ending = ending or datetime.now(UTC) - timedelta(seconds=5)
    shown = [time for lines in logs.values() for time, _ in lines if time] or [ending]
    shift = ending - max(shown)
    started = min(shown) + shift - timedelta(seconds=5)
    nodes(kube, len(logs))
    job = pytorch_job(kube, pods=len(logs), **options)
    pods = job.pods()
    for each in (job, *pods):
        each.backdate(started - timedelta(minutes=1))
    job.run(started)
    for pod in pods:
        role = pod.name.removeprefix(f"{job.name}-")
        latest, timed = min(shown), []
        for time, line in logs[role]:
            latest = max(latest, time or latest)
            timed.append((latest + shift, line))
        pod.log_timed(timed)
        code = (exit_codes or {}).get(role, {"Running": None, "Failed": 1, "Succeeded": 0}[state])
        if code is not None:
            pod.exit(code, at=latest + shift + timedelta(seconds=1))
    return job if state == "Running" else job.mark(state, at=ending + timedelta(seconds=2))


def _read(path):
    lines = []
    for line in path.read_bytes().removesuffix(b"\n").split(b"\n"):
        if found := _KUBELET_TIME.match(line):
            lines.append((datetime.fromisoformat(found[1].decode()), line[found.end() :]))
        elif found := _OWN_TIME.search(line[:60]):
            lines.append((datetime.fromisoformat(found[0].decode()).replace(tzinfo=UTC), line))
        else:
            lines.append((None, line))
    return lines
