"""Checks of a Kubernetes manifest against its cluster, and of its process count against its GPUs."""

import posixpath
from collections.abc import Iterator

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.diagnosis.preflight.nodes import in_units
from trainsleuth.diagnosis.preflight.shell import Command
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.model.submission import Submission, Task

_TORCH_LAUNCHERS = {"torchrun", "torch.distributed.run", "torch.distributed.launch"}
_MPI_LAUNCHERS = {"mpirun", "mpiexec", "horovodrun"}


def node_fit(case: Case) -> Outcomes:
    fit, job = case.fit.nodes, case.job
    if fit is None:
        yield "nodes"
        return
    for task in (each for each in job.tasks if each.name in fit.homeless):
        reasons = sorted(fit.homeless[task.name].items(), key=lambda pair: -pair[1])[:4]
        needs = [f"{name} {in_units(name, amount)}" for name, amount in task.requests.items()]
        values = {"count": fit.nodes, "needs": needs, "reasons": [f"{count} × {why}" for why, count in reasons]}
        yield fail("no_node_suits", "pending", task.container["resources"], task.name, **values)
    values = {"pods": job.pods, "gpus": sum(task.gpus * task.replicas for task in job.tasks), "count": fit.nodes}
    if fit.homeless:
        return
    if fit.ever is False:
        yield (fail if job.is_gang else warn)("cluster_too_small", "some_pending", job.at["spec"], **values)
    elif fit.ever is None or fit.now is False:
        yield warn("cluster_busy", "queues", job.at["spec"], **values)
    if not job.has_templates:
        yield "runtime"


def quota_fit(case: Case) -> Outcomes:
    if not case.fit.has_all_quotas:
        yield "quota"
    for room in case.fit.quotas:
        name, at = room.resource, case.job.at["spec"]
        if room.demand is None:
            # A LimitRange, which we do not read, can fill it in.
            yield warn("quota_needs_amount", "no_pods_unless_default", at, quota=room.quota, name=name)
            continue
        figures = {"demand": room.demand, "limit": room.limit, "used": room.used}
        values = {"quota": room.quota, "name": name} | {key: in_units(name, each) for key, each in figures.items()}
        if room.is_hard and (room.demand if case.job.is_gang else room.largest_pod) > room.limit + 1e-9:
            yield fail("quota_too_small", "never_admitted", at, **values)
        elif room.demand + room.used > room.limit + 1e-9:
            yield warn("quota_full", "queues", at, **values)


def process_count(case: Case) -> Outcomes:
    for task, launch in case.launches:
        for command in launch.shell.commands:
            # A branch can be there for another size of job.
            found = _counts(case.job, task, command)
            yield from found if command.is_certain else map(Finding.as_warning, found)
        if not any(map(_starts_local_processes, launch.shell.commands)):
            yield from _per_pod(task, case.job.processes_per_pod)


def _starts_local_processes(command: Command) -> bool:
    programs = [posixpath.basename(word) for word in command.words]
    return programs[0] == "deepspeed" or not _TORCH_LAUNCHERS.isdisjoint(programs)


def _counts(job: Submission, task: Task, command: Command) -> Iterator[Finding]:
    programs = {posixpath.basename(word) for word in command.words}
    if programs & _MPI_LAUNCHERS:
        yield from _in_all(job, command.option("-np", "--np") or command.option("-n"))
    elif "accelerate" in programs:
        is_shared = _is_one_part(job) and (machines := command.option("--num_machines")) and machines.text != "1"
        yield from _in_all(job, None if is_shared else command.option("--num_processes"))
    elif _starts_local_processes(command):
        given = command.option("--nproc_per_node", "--num_gpus")
        yield from _per_pod(task, given or job.processes_per_pod or _from_env(command, "PET_NPROC_PER_NODE"))
        yield from _node_count(job, task, command.option("--nnodes"))


def _from_env(command: Command, name: str) -> Located | None:
    return command.at.holding(command.env[name]) if name in command.env else None


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 9 else None


def _per_pod(task: Task, at: Located | None) -> Iterator[Finding]:
    if at and task.gpus and task.runs_own_processes and (count := _number(at.text)) and count != task.gpus:
        report, effect = (fail, "invalid_device") if count > task.gpus else (warn, "gpus_idle")
        yield report("processes_per_pod", effect, at, task.name, processes=count, gpus=task.gpus)


def _is_one_part(job: Submission) -> bool:
    """A training is also written as a Pod or a Job for each of its nodes."""
    return job.kind in ("Pod", "Job") and job.pods == 1


def _in_all(job: Submission, at: Located | None) -> Iterator[Finding]:
    gpus = sum(task.gpus * task.replicas for task in job.tasks)
    if at and gpus and (count := _number(at.text)) and count != gpus:
        report, effect = (fail, "invalid_device") if count > gpus else (warn, "gpus_idle")
        yield report("processes_in_all", effect, at, processes=count, gpus=gpus)


def _node_count(job: Submission, task: Task, at: Located | None) -> Iterator[Finding]:
    """An elastic range is written `least:most`."""
    if not at or not task.runs_own_processes or _is_one_part(job):
        return
    least, most = _number(at.text.partition(":")[0]), _number(at.text.rpartition(":")[2])
    if least and least > job.pods:
        yield fail("nnodes", "rendezvous_waits", at, task.name, nnodes=at.text, pods=job.pods)
    elif most and job.is_gang and most < sum(each.replicas for each in job.tasks if each.gpus):
        yield warn("nnodes", "pods_left_out", at, task.name, nnodes=at.text, pods=job.pods)
