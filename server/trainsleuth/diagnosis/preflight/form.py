"""Checks that need only the manifest: names, tasks, the head and the selectors."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.model.submission import Task

_LABEL = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
# A StatefulSet's pods carry its name and eleven more characters in a label.
_LONGEST_WORKLOAD = 52
_ROLES = ("Actor", "Rollout", "Env")
_WORKLOADS = ("StatefulSet", "Deployment", "DaemonSet")
_SPEC_FIELDS: dict[str, type] = {"domain": str, "stopped": bool, "sshPublicKey": str, "tasks": list}
_TASK_FIELDS: dict[str, type] = {
    **dict.fromkeys(("name", "role", "agentType", "prepareScript", "runScript", "tensorBoardDir"), str),
    **dict.fromkeys(("downstreamName", "domain", "sshPublicKey"), str),
    **dict.fromkeys(("nodeSelector", "kubernetes", "docker", "raw"), dict),
    "head": bool,
}
_WORKLOAD_FIELDS: dict[str, type] = {"kind": str, "replicas": int, "template": dict, "pvcStorageMap": dict}


def job_name(case: Case) -> Outcomes:
    at = case.job.at["metadata.name"]
    if not _LABEL.fullmatch(at.text):
        yield fail("job_name", "rejected", at, name=at.text)
        return
    for task in case.job.tasks:
        full = f"{at.text}-{task.name}"
        if len(full) > _LONGEST_WORKLOAD:
            yield fail("name_too_long", "no_pods", at, task.name, name=full, length=len(full), most=_LONGEST_WORKLOAD)
        elif task.is_head and not full[0].isalpha():
            yield fail("name_starts_with_digit", "no_head_service", at, name=at.text)


def task_roles(case: Case) -> Outcomes:
    spec = case.job.at["spec"]
    yield from _fields(spec, _SPEC_FIELDS, "")
    if not case.job.tasks:
        yield fail("no_tasks", "no_pods", spec["tasks"])
    if spec["stopped"].value is True:
        yield fail("stopped", "no_pods", spec["stopped"])
    seen: dict[str, int] = {}
    for task in case.job.tasks:
        name, role = task.at["name"], task.at["role"]
        if name.text.lower() in seen:
            yield fail("task_repeated", "one_workload", name, name=name.text, first=seen[name.text.lower()])
        elif not _LABEL.fullmatch(name.text):
            yield fail("task_name", "no_pods", name, name=name.text)
        seen.setdefault(name.text.lower(), name.line)
        if not role.is_set:
            yield fail("role_missing", "rejected", task.at, task.name, roles=_ROLES)
        elif role.text not in _ROLES:
            yield warn("role_unknown", "label_only", role, task.name, role=role.text, roles=_ROLES)
        yield from _fields(task.at, _TASK_FIELDS, task.name)
        yield from _workload(task)
        yield from _unquoted_values(task)


def is_runnable(task: Task) -> bool:
    return task.at["agentType"].text == "Kubernetes" and task.at["kubernetes.workload.kind"].text in _WORKLOADS


def _workload(task: Task) -> Iterator[Finding]:
    agent, workload = task.at["agentType"], task.at["kubernetes.workload"]
    kind = workload["kind"]
    yield from _fields(workload, _WORKLOAD_FIELDS, task.name)
    if agent.text != "Kubernetes":
        yield fail("not_runnable", "skipped", agent, task.name, key="agentType", value=agent.text, meant="Kubernetes")
    elif kind.text not in _WORKLOADS:
        yield fail("not_runnable", "skipped", kind, task.name, key="kind", value=kind.text, meant="StatefulSet")
    elif kind.text != "StatefulSet":
        report = fail if task.replicas > 1 or kind.text == "DaemonSet" else warn
        yield report("no_ordinals", "bad_ranks", kind, task.name, kind=kind.text)
    if not task.replicas and not task.is_head:
        is_negative = bool(workload["replicas"].integer)
        yield (fail if is_negative else warn)("no_replicas", "no_pods", workload["replicas"], task.name)


def _fields(at: Located, known: dict[str, type], task: str) -> Iterator[Finding]:
    for key, each in at.entries.items():
        if key not in known:
            close = get_close_matches(key.lower(), {name.lower() for name in known}, 1)
            meant = [name for name in known if name.lower() in close]
            yield warn("field_unknown", "dropped", each, task, key=key, close=meant)
        elif each.is_set and type(each.value) is not known[key]:
            yield fail("field_type", "rejected", each, task, key=key, type=known[key].__name__)


def _unquoted_values(task: Task) -> Iterator[Finding]:
    """The console sends JSON, and only its preview loses the quotes."""
    report = warn if "RLARK_TASK_ROLE" in task.env else fail
    values = [(each["name"].text, each["value"]) for container in task.containers for each in container["env"].items]
    for name, at in (*values, *task.at["nodeSelector"].entries.items()):
        if at.is_set and not isinstance(at.value, str):
            yield report("value_unquoted", "rejected_as_file", at, task.name, name=name)


def single_head(case: Case) -> Outcomes:
    heads = [task for task in case.job.tasks if task.is_head]
    if not heads:
        yield fail("no_head", "no_ray", case.job.at["spec.tasks"])
    elif len(heads) > 1:
        yield fail("several_heads", "split_ray", heads[1].at["head"], names=[task.name for task in heads])
    for task in (each for each in heads if each.replicas != 1):
        at, effect = task.at["kubernetes.workload.replicas"], "split_ray" if task.replicas else "no_ray"
        yield fail("head_replicas", effect, at, task.name, replicas=task.replicas)


def single_valued_selectors(case: Case) -> Outcomes:
    for task in case.job.tasks:
        lists = {key: at for key, at in task.at["nodeSelector"].entries.items() if "," in at.text}
        for key, at in lists.items():
            effect = "lists_are_alternatives" if len(lists) > 1 else "first_value_decides"
            yield warn("selector_list", effect, at, task.name, key=key, value=at.text)


def cpu_memory_shm(case: Case) -> Outcomes:
    for task in case.job.tasks:
        for name, at in task.bad_amounts:
            yield fail("amount_invalid", "no_pods", at, task.name, name=name, value=at.text)
        if not task.container.is_set:
            continue
        resources = task.container["resources"]
        for name, asked in resources["requests"].entries.items():
            if name in task.over_limit:
                limit = resources["limits"].texts.get(name)
                yield fail("request_and_limit", "no_pods", asked, task.name, name=name, asked=asked.text, limit=limit)
        if not case.job.has_templates:
            yield "runtime"
        elif task.gpus:
            yield from _for_training(task)


def _for_training(task: Task) -> Iterator[Finding]:
    stated = {*task.requests, *dict(task.bad_amounts)}
    if unset := [name for name in ("cpu", "memory") if name not in stated]:
        yield warn("requests_unset", "evicted_first", task.container["resources"], task.name, names=unset)
    mount = task.mount_of("/dev/shm")
    if not task.shares_host_memory and (mount is None or mount.kind not in ("memory", "host", "missing")):
        at = mount.at if mount else task.container
        yield warn("no_shm", "shm_on_disk" if mount else "bus_error", at, task.name)
