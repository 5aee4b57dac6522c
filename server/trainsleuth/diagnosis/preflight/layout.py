"""Lays RLinf's components over a job's pods, by RLinf's rules."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from trainsleuth.diagnosis.preflight.groups import BUILT_IN, EVERY_NODE, Group, Groups, Unit
from trainsleuth.diagnosis.preflight.ranks import MOST_RANKS, RankError, parse_placement, spans
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Config, Finding, RankRow, fail, warn
from trainsleuth.model.submission import Submission, Task

_ROLES = ("actor", "rollout", "env")
_MOST_COMPONENTS = 50


@dataclass(frozen=True)
class Component:
    at: Located
    unit: Unit
    # The node rank of each process.
    nodes: dict[int, int]
    resource_ranks: list[int]
    takes_all: bool


class Layout:
    """A component whose place is not known, for a fault or an unknown value, is in `named` and not in `components`."""

    def __init__(self, submission: Submission, config: Config) -> None:
        self._submission = submission
        self._is_whole = config.is_whole
        self.pods = [task for task in submission.tasks for _ in task.ranks]
        self.findings: list[Finding] = []
        self.named: dict[str, Located] = {}
        self.components: dict[str, Component] = {}
        cluster = config.tree["cluster"]
        self.node_count = self._node_count(cluster["num_nodes"])
        self.groups = Groups(cluster["node_groups"], self.pods, self.node_count)
        self.findings += self.groups.findings
        listed = cluster["component_placement"]
        if not listed.entries and listed.is_known and config.is_whole:
            self.findings.append(fail("config_key_missing", "aborts", listed, key="cluster.component_placement"))
        for names, at in list(listed.entries.items())[:_MOST_COMPONENTS]:
            self._place([name.strip() for name in names.split(",")], at)
        self.findings += self._misfits()

    def size(self, name: str) -> int | None:
        return len(self.components[name].nodes) if name in self.components else None

    def tasks_of(self, name: str) -> list[Task]:
        ranks = set(self.components[name].nodes.values()) if name in self.components else set()
        return [task for task in self._submission.tasks if ranks.intersection(task.ranks)]

    def rows(self) -> list[RankRow]:
        held: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for name, component in self.components.items():
            for process, node in component.nodes.items():
                if node < len(self.pods):
                    held[self.pods[node].first_rank][name].append(process)
        groups = [group for label, group in self.groups.by_label.items() if label not in BUILT_IN]
        return [
            row_of(
                task,
                [group.label for group in groups if any(rank in task.ranks for rank in group.node_ranks)],
                {name: spans(processes) for name, processes in held[task.first_rank].items() if task.replicas},
            )
            for task in self._submission.tasks
        ]

    def _node_count(self, at: Located) -> int:
        count, pods, head = at.integer, len(self.pods), self._submission.head
        if not at.is_known or not (at.is_set or self._is_whole):
            return pods
        if count is None or count < 1:
            self.findings.append(fail("num_nodes_invalid", "aborts", at, value=at.text or None, pods=pods))
            return pods
        values = {"nodes": count, "pods": pods, "tasks": [f"{t.name} × {t.replicas}" for t in self._submission.tasks]}
        if count > pods:
            self.findings.append(fail("num_nodes", "waits_for_nodes", at, **values))
        elif head and head.first_rank >= count:
            self.findings.append(fail("num_nodes", "head_left_out", at, rank=head.first_rank, **values))
        elif count < pods:
            self.findings.append(warn("num_nodes", "pods_idle", at, ranks=spans(range(count, pods)), **values))
        return min(count, MOST_RANKS)

    def _place(self, names: list[str], entry: Located) -> None:
        for name in names[:_MOST_COMPONENTS]:
            if name in self.named:
                self.findings.append(fail("component_repeated", "aborts", entry, name=name))
            self.named[name] = entry
        at = entry["placement"] if entry.entries else entry
        try:
            groups = self._groups_of(entry["node_group"])
            if not at.is_set:
                raise RankError("config_key_missing", key=f"component_placement.{','.join(names)}.placement")
            if groups and at.is_known and (component := self._component(at, groups, names)):
                self.components |= dict.fromkeys(names[:_MOST_COMPONENTS], component)
        except RankError as error:
            is_of_group = error.rule == "group_unknown" or error.values.get("key") == "node_group"
            effect = "aborts_or_borrows" if error.values.get("unit") == "gpu" else "aborts"
            self.findings.append(fail(error.rule, effect, entry["node_group"] if is_of_group else at, **error.values))

    def _groups_of(self, at: Located) -> list[Group]:
        if isinstance(at.value, list):
            raise RankError("rank_list", key="node_group", joined=",".join(each.text for each in at.items))
        if not at.is_known:
            return []
        labels = [label.strip() for label in at.text.split(",")] if at.is_set else [EVERY_NODE]
        if unknown := [label for label in labels if label not in self.groups.by_label]:
            known = [label for label in self.groups.by_label if label not in BUILT_IN]
            raise RankError("group_unknown", label=unknown[0], known=known)
        return [self.groups.by_label[label] for label in labels[:_MOST_COMPONENTS]]

    def _component(self, at: Located, groups: list[Group], names: list[str]) -> Component | None:
        if isinstance(at.value, list):
            raise RankError("rank_list", key="placement", joined=",".join(each.text for each in at.items))
        if any(group.resources is None for group in groups):
            if "all" not in at.text.lower():
                parse_placement(at.text, MOST_RANKS)
            return None
        resources = [rank for group in groups for rank in group.resources or []]
        unit = "node" if any(group.unit == "node" for group in groups) else groups[0].unit
        labels = [group.label for group in groups if group.label != EVERY_NODE]
        try:
            held = parse_placement(at.text, len(resources))
        except RankError as error:
            if error.rule != "rank_range" and resources:
                raise
            values = {"names": names, "text": at.text, "count": len(resources), "unit": unit, "labels": labels}
            raise RankError("placement_range", minutes=_as_minutes(at), **values) from None
        if unit == "node":
            # RLinf then counts nodes in every one of the groups.
            resources = [rank for group in groups for rank in group.node_ranks]
            if len(set(resources)) < len(resources) or max(map(max, held.values())) >= len(resources):
                raise RankError("groups_mixed", labels=labels)
        for process, ranks in held.items():
            if len(nodes := {resources[rank] for rank in ranks}) > 1:
                raise RankError("process_spans", text=at.text, process=process, nodes=spans(nodes))
        placed = {process: resources[ranks[0]] for process, ranks in held.items()}
        if any(later < earlier for earlier, later in pairwise(placed.values())):
            raise RankError("groups_mixed", labels=labels)
        used = sorted({rank for ranks in held.values() for rank in ranks})
        return Component(at, unit, placed, used, takes_all="all" in at.text.lower())

    def _misfits(self) -> Iterator[Finding]:
        """What RLinf allows, and is seldom meant."""
        roles = {task.at["role"].text.lower() for task in self._submission.tasks}
        for name in (each for each in _ROLES if each in self.components):
            tasks, at = self.tasks_of(name), self.components[name].at
            names = [task.name for task in tasks]
            if name != "env" and tasks and not any(task.gpus for task in tasks):
                yield warn("component_without_gpu", "runs_without_gpu", at, name=name, tasks=names)
            elif name in roles and tasks and all(task.at["role"].text.lower() != name for task in tasks):
                meant = [task for task in self._submission.tasks if task.at["role"].text.lower() == name]
                ranks = spans(rank for task in meant for rank in task.ranks)
                values = {"name": name, "tasks": names, "meant": [task.name for task in meant], "ranks": ranks}
                yield warn("role_mismatch", "wrong_machine", at, **values)
        if self.components and self.components.keys() == self.named.keys():
            busy = {node for component in self.components.values() for node in component.nodes.values()}
            for task in self._submission.tasks:
                if idle := [rank for rank in task.ranks if task.gpus and rank not in busy and rank < self.node_count]:
                    yield warn("pods_unused", "pods_idle", task.at, task.name, ranks=spans(idle))


def row_of(task: Task, groups: list[str], components: dict[str, str]) -> RankRow:
    return RankRow(
        task=task.name,
        is_head=task.is_head,
        node_ranks=spans(task.ranks),
        gpus_per_pod=task.gpus,
        node_groups=groups,
        components=components,
    )


def _as_minutes(at: Located) -> str | None:
    """YAML reads an unquoted `1:0` as 60."""
    return f"{at.integer // 60}:{at.integer % 60}" if at.integer and 60 <= at.integer < 600 else None
