"""Checks of an RLark Job against the node inventory."""

from collections import Counter
from collections.abc import Callable, Iterator

from trainsleuth.diagnosis.preflight.candidates import free, has, most_in_a_cluster, obstacle
from trainsleuth.diagnosis.preflight.case import Case, Outcomes
from trainsleuth.model.preflight import Finding, fail, warn
from trainsleuth.model.submission import Task, is_accelerator

_HOSTNAME = "kubernetes.io/hostname"
_CLUSTER = "rlark.io/cluster-id"
_INTERFACES = ("RLINF_COMM_NET_DEVICES", "NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")
_SHOWN = 4


def in_units(resource: str, amount: float) -> str:
    is_bytes = resource.endswith(("memory", "storage")) and "/" not in resource
    return f"{amount / 2**30:.4g}Gi" if is_bytes else f"{amount:.6g}"


def node_match(case: Case) -> Outcomes:
    for task in case.job.tasks:
        at = task.at["nodeSelector"]
        if not task.selector:
            yield fail("selector_empty", "no_cluster", at, task.name)
        elif case.inventory and not case.homes(task):
            firsts = [(key, value.partition(",")[0]) for key, value in task.selector.items()]
            unmet = [pair for pair in firsts if not case.inventory.matching(dict([pair]))]
            key = (unmet or firsts)[0][0]
            seen = sorted({node.labels[key] for node in case.inventory.nodes if key in node.labels})
            selector = ",".join("=".join(pair) for pair in unmet or firsts)
            values = {"selector": selector, "count": len(case.inventory.nodes), "key": key, "seen": seen[:_SHOWN]}
            yield fail("selector_unmatched", "no_cluster", at.entries[key], task.name, **values)


def _unmatched(case: Case) -> Outcomes:
    if case.inventory and not all(map(case.homes, case.job.tasks)):
        yield "matching_nodes"


def selector_cluster(case: Case) -> Outcomes:
    yield from _unmatched(case)
    for task in filter(case.homes, case.job.tasks):
        clusters = Counter(node.namespace for node in case.candidates(task).matching)
        if len(clusters) > 1:
            shown = [f"{name} ({count})" for name, count in sorted(clusters.items())[:_SHOWN]]
            yield warn("selector_ambiguous", "any_cluster", task.at["nodeSelector"], task.name, clusters=shown)


def head_node(case: Case) -> Outcomes:
    head = case.job.head
    if head and case.inventory and not case.homes(head):
        yield "matching_nodes"
    elif head and len(nodes := case.candidates(head).matching) > 1:
        names = [node.name for node in nodes[:_SHOWN]]
        yield warn("head_nodes", "head_moves", head.at["nodeSelector"], head.name, count=len(nodes), names=names)


def gpu_request(case: Case) -> Outcomes:
    yield from _unmatched(case)
    yield from _shortages(case, is_accelerator)


def devices(case: Case) -> Outcomes:
    yield from _unmatched(case)
    yield from _shortages(case, lambda name: "/" in name and not is_accelerator(name))
    for task in (each for each in case.job.tasks if each.gpus):
        nodes = case.candidates(task).hosts
        if len(models := sorted({node.gpu_model for node in nodes if node.gpu_model})) > 1:
            yield warn("gpu_models", "slowest_gpu", task.at["nodeSelector"], task.name, models=models[:_SHOWN])
        sizes = [sum(n for name, n in node.allocatable.items() if is_accelerator(name)) for node in nodes]
        if max(sizes, default=0) > task.gpus and (name := _takes_all(case, task)):
            at = task.container["resources"]
            yield warn("all_gpus", "sees_all_gpus", at, task.name, name=name, gpus=task.gpus, size=max(sizes))


def _takes_all(case: Case, task: Task) -> str | None:
    layout = case.layout
    taking = (
        [name for name, each in layout.components.items() if each.takes_all and each.unit == "gpu"] if layout else []
    )
    return next((name for name in taking if layout and task in layout.tasks_of(name)), None)


def node_fit(case: Case) -> Outcomes:
    yield from _unmatched(case)
    for task in case.job.tasks:
        at, candidates = task.at["kubernetes.workload.replicas"], case.candidates(task)
        nodes = candidates.reachable
        named = set(task.selector.get(_HOSTNAME, "").replace(" ", "").split(",")) - {""}
        has_alternatives = any("," in value for key, value in task.selector.items() if key != _HOSTNAME)
        if named and not (has_alternatives and len(named) > 1) and len(named) < task.replicas:
            yield fail("too_few_hosts", "pending", at, task.name, replicas=task.replicas, count=len(named))
        elif nodes and (count := most_in_a_cluster(candidates.usable)) < task.replicas:
            down = [f"{node.name} ({obstacle(node)})" for node in nodes if obstacle(node)][:_SHOWN]
            yield fail("too_few_nodes", "pending", at, task.name, replicas=task.replicas, count=count, down=down)
        elif nodes and most_in_a_cluster(candidates.hosts) < task.replicas and not any(_lacking(case, task)):
            yield fail("no_node_has_all", "pending", task.container["resources"], task.name, replicas=task.replicas)
    yield from _shortages(case, lambda name: "/" not in name)


def _lacking(case: Case, task: Task) -> Iterator[tuple[str, int]]:
    """Each resource that too few nodes have enough of, and how many do."""
    candidates = case.candidates(task)
    for resource, nodes in (
        candidates.with_enough.items() if most_in_a_cluster(candidates.usable) >= task.replicas else ()
    ):
        if (count := most_in_a_cluster(nodes)) < task.replicas:
            yield resource, count


def _shortages(case: Case, is_concerned: Callable[[str], bool]) -> Iterator[Finding]:
    short = set()
    for task in case.job.tasks:
        for name, count in (each for each in _lacking(case, task) if is_concerned(each[0])):
            short.add(name)
            need = task.requests[name]
            others = [node for node in case.candidates(task).usable if not has(node, name, need)]
            others.sort(key=lambda node: -free(node, name))
            figures = [
                f"{node.name} {in_units(name, free(node, name))}/{in_units(name, node.allocatable.get(name, 0))}"
                for node in others[:_SHOWN]
            ]
            values = {"name": name, "need": in_units(name, need), "replicas": task.replicas, "count": count}
            yield fail("too_little_free", "pending", task.request_of(name), task.name, nodes=figures, **values)
    asked = {name for task in case.job.tasks for name in task.requests if is_concerned(name)}
    for name in sorted(asked - short):
        yield from _contention(case, name)


def _contention(case: Case, resource: str) -> Iterator[Finding]:
    """Tasks that each fit alone, and that have only the same nodes to go to."""
    askers = [task for task in case.job.tasks if task.requests.get(resource) and task.replicas]
    distinct = dict.fromkeys(map(case.candidates, askers))
    places = {each: {(node.namespace, node.name): node for node in each.hosts} for each in distinct}
    for nodes in {frozenset(each): each for each in places.values()}.values():
        confined = {each for each, own in places.items() if own and own.keys() <= nodes.keys()}
        rivals = [task for task in askers if case.candidates(task) in confined]
        need = sum(task.requests[resource] * task.replicas for task in rivals)
        room = sum(free(node, resource) for node in nodes.values())
        if len(rivals) > 1 and need > room + 1e-9 and all(resource in node.allocatable for node in nodes.values()):
            values = {"need": in_units(resource, need), "free": in_units(resource, room), "name": resource}
            names, tasks = [name for _, name in nodes][:_SHOWN], [task.name for task in rivals]
            yield fail("tasks_compete", "pending", rivals[-1].request_of(resource), tasks=tasks, nodes=names, **values)
            return


def clusters_of(case: Case) -> list[str]:
    """Those that the tasks are certain to be sent to."""
    homes = (case.homes(task) or [task.selector.get(_CLUSTER, "").partition(",")[0]] for task in case.job.tasks)
    return sorted({each[0] for each in homes if len(each) == 1 and each[0]})


def network(case: Case) -> Outcomes:
    domain, clusters = case.job.at["spec.domain"], clusters_of(case)
    known = case.inventory.domains if case.inventory else None
    if not domain.text and len(clusters) > 1:
        yield fail("no_domain", "head_unreachable", case.job.at["spec"], clusters=clusters)
    elif domain.text and known is not None and domain.text not in known:
        yield fail("domain_unknown", "head_unreachable", domain, name=domain.text, known=known[:_SHOWN])
    elif len(clusters) > 1 and case.config and not interfaces(case):
        yield warn("interfaces_unset", "wrong_interface", domain, names=_INTERFACES)


def interfaces(case: Case) -> list[str]:
    """The settings that choose a network interface, wherever they are made."""
    found = [pair for _, launch in case.launches for pair in launch.shell.exported.items()]
    for path, at in case.config.tree["cluster.node_groups"].walk() if case.config else ():
        found.append((path.rpartition(".")[2], at.text))
    return sorted({f"{name}={value}" for name, value in found if name in _INTERFACES})
