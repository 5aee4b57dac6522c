"""The node groups of an RLinf config, on the pods of a job."""

import ipaddress
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from trainsleuth.diagnosis.preflight.ranks import RankError, parse_ranks, spans
from trainsleuth.model.located import Located
from trainsleuth.model.preflight import Finding, fail
from trainsleuth.model.submission import Task

Unit = Literal["gpu", "robot", "node"]

EVERY_NODE = "cluster"
BUILT_IN = (EVERY_NODE, "node")
# Each type of robot, and the variable whose values stand in for entries on a node that has none.
_ROBOTS = {
    "Franka": "ROBOT_IP",
    "DualFranka": "LEFT_ROBOT_IP",
    "Turtle2": "",
    "GimArm": "CAN_INTERFACE",
    "DOSW1": "ROBOT_URL",
}
_GROUP_KEYS = ("label", "node_ranks", "env_configs", "hardware", "hardware_type", "ignore_hardware")
_ENV_KEYS = ("node_ranks", "env_vars", "python_interpreter_path")
_MOST_PER_POD = 64


@dataclass(frozen=True)
class Group:
    label: str
    node_ranks: list[int]
    unit: Unit
    # The node rank of each of its resources. None when a fault or an unknown value hides them.
    resources: list[int] | None


class Groups:
    def __init__(self, listed: Located, pods: list[Task], node_count: int) -> None:
        """`pods` has the task at each node rank, and is shorter than `node_count` when the job has too few."""
        self._pods = pods
        self._nodes = range(node_count)
        self._robot_owners: dict[tuple[int, str], str] = {}
        self.findings: list[Finding] = []
        self.by_label = {
            EVERY_NODE: self._of_gpus(EVERY_NODE, list(self._nodes)),
            "node": Group("node", list(self._nodes), "node", list(self._nodes)),
        }
        # Each robot's entry, with the node rank that it names.
        self.robots: list[tuple[Located, int]] = []
        for at in self._list(listed, "cluster.node_groups"):
            self._add(at)

    def _add(self, at: Located) -> None:
        label = at["label"].text
        self.findings += _keys(at, "node_groups[]", _GROUP_KEYS, required=("label", "node_ranks"))
        if label in self.by_label:
            self.findings.append(fail("group_label", "aborts", at["label"], label=label, reserved=label in BUILT_IN))
            return
        ranks = self._ranks(at["node_ranks"], list(self._nodes))
        if ranks is None:
            self.by_label[label] = Group(label, [], "gpu", None)
            return
        self._check_env_configs(at["env_configs"], label, ranks)
        if at["hardware"].is_set:
            self.by_label[label] = Group(label, ranks, "robot", self._robots(at, label, ranks))
        elif at["ignore_hardware"].value:
            self.by_label[label] = Group(label, ranks, "node", ranks)
        else:
            self.by_label[label] = self._of_gpus(label, ranks)

    def _of_gpus(self, label: str, ranks: list[int]) -> Group:
        if any(rank >= len(self._pods) for rank in ranks[-1:]):
            return Group(label, ranks, "gpu", None)
        gpus = [rank for rank in ranks for _ in range(min(self._pods[rank].gpus, _MOST_PER_POD))]
        return Group(label, ranks, "gpu", gpus) if gpus else Group(label, ranks, "node", ranks)

    def _ranks(self, at: Located, available: list[int]) -> list[int] | None:
        if not (at.is_set and at.is_known):
            return None
        try:
            if isinstance(at.value, list):
                raise RankError("rank_list", key="node_ranks", joined=",".join(each.text for each in at.items))
            ranks = parse_ranks(at.text, available)
            if not set(ranks) <= set(available):
                raise RankError("rank_range", text=at.text, available=spans(available))
        except RankError as error:
            self.findings.append(fail(error.rule, "aborts", at, **error.values))
            return None
        return ranks

    def _list(self, at: Located, key: str) -> list[Located]:
        if at.is_set and at.is_known and not (isinstance(at.value, list) and all(each.entries for each in at.items)):
            self.findings.append(fail("config_list", "aborts", at, key=key))
        return [each for each in at.items if each.entries]

    def _check_env_configs(self, listed: Located, label: str, ranks: list[int]) -> None:
        covered: set[int] = set()
        names: set[str] = set()
        for at in self._list(listed, "env_configs"):
            self.findings += _keys(at, "env_configs[]", _ENV_KEYS, required=("node_ranks",))
            own = self._ranks(at["node_ranks"], ranks) or []
            if twice := covered.intersection(own):
                self.findings.append(fail("env_overlap", "aborts", at["node_ranks"], ranks=spans(twice), label=label))
            covered.update(own)
            for variable in self._list(at["env_vars"], "env_vars"):
                if len(variable.entries) > 1:
                    self.findings.append(fail("config_list", "aborts", variable, key="env_vars"))
                for name in sorted(names.intersection(variable.entries)):
                    self.findings.append(fail("env_repeated", "aborts", variable, name=name, label=label))
                names.update(variable.entries)

    def _robots(self, group: Located, label: str, ranks: list[int]) -> list[int] | None:
        hardware, before = group["hardware"], len(self.findings)
        kind = hardware["type"].text
        self.findings += _keys(hardware, "hardware", ("type", "configs"), required=("type", "configs"))
        if group["ignore_hardware"].value:
            self.findings.append(fail("hardware_ignored", "aborts", group["ignore_hardware"], label=label))
        if kind and kind not in _ROBOTS and hardware["type"].is_known:
            self.findings.append(fail("hardware_type", "aborts", hardware["type"], type=kind, known=list(_ROBOTS)))
        counts: Counter[int] = Counter()
        seen: set[str] = set()
        entries = self._list(hardware["configs"], "hardware.configs")
        for entry in (each for each in entries if each["node_rank"].is_known):
            at, written = entry["node_rank"], json.dumps(entry.plain, sort_keys=True)
            if at.integer is None or at.integer not in ranks:
                rank = at.text or None
                self.findings.append(fail("hardware_rank", "aborts", at, rank=rank, label=label, ranks=spans(ranks)))
            elif written in seen or self._robot_owners.setdefault((at.integer, kind), label) != label:
                self.findings.append(fail("hardware_repeated", "aborts", entry, rank=at.integer, type=kind))
            else:
                counts[at.integer] += 1
                self.robots.append((at, at.integer))
            seen.add(written)
        is_sound = len(self.findings) == before and counts.total() == len(entries)
        self.findings += (found for entry in entries for found in _addresses(entry))
        if not is_sound:
            return None
        return [rank for rank in ranks for _ in range(counts[rank] or self._robots_from_env(rank, kind))]

    def _robots_from_env(self, rank: int, kind: str) -> int:
        if rank >= len(self._pods) or not (variable := _ROBOTS.get(kind)):
            return 0
        task = self._pods[rank]
        if variable in task.env:
            return min(task.env[variable].count(",") + 1, _MOST_PER_POD)
        # A device plugin or the prepare script can set it.
        return int(any(name.startswith("rlinf.io/") for name in task.devices) or variable in str(task.scripts))


def _addresses(robot: Located) -> Iterator[Finding]:
    """A name in capitals is a placeholder, and is reported with the others."""
    for key, at in robot.entries.items():
        try:
            if key.endswith("robot_ip") and at.text and at.is_known and not at.text.isupper():
                ipaddress.ip_address(at.text)
        except ValueError:
            yield fail("robot_address", "aborts", at, key=key, address=at.text)


def _keys(at: Located, where: str, known: tuple[str, ...], *, required: tuple[str, ...]) -> Iterator[Finding]:
    unknown = [key for key in at.entries if key not in known]
    for key in unknown:
        close = get_close_matches(key, known, 1)
        yield fail("config_key_unknown", "aborts", at.entries[key], key=key, where=where, close=close, known=known)
    for key in (each for each in required if not at[each].is_set and not get_close_matches(each, unknown, 1)):
        yield fail("config_key_missing", "aborts", at, key=f"{where}.{key}")
